// A kind of resource that can write itself to a stream of state, and read itself back in place.
#pragma once

#include "base/object.h"
#include "device/state.h"

typedef struct {
  const tr_class_t *type;
  // Takes the resource's own locks. Other steps may use the resource afterwards, even if a restore has failed.
  void (*transfer)(tr_object_t *resource, tr_state_t *state);
} tr_saveable_t;
