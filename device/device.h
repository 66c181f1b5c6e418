// A task's one CPU device. It has no name of its own, because sessions may name it differently.
#pragma once

#include "base/cancel.h"
#include "base/env.h"
#include "base/streams.h"
#include "device/isa.h"
#include "tensor/memory.h"

// Zeros give the defaults.
typedef struct {
  int stream_count;     // Default: the cores that the process may use.
  size_t memory_limit;  // Default: the cgroup's limit, or the machine's memory.
  const char *max_isa;  // As for tr_isa_choose.

  // Where ops may use files: as from realpath, ending with NULL, and borrowed. Default: anywhere.
  const char *const *allowed_folders;
} tr_device_options_t;

typedef struct {
  const tr_env_t *env;
  tr_streams_t *streams;  // They run kernels.
  tr_memory_t *memory;
  tr_isa_t isa;
  const char *const *allowed_folders;
  tr_timer_t trim_timer;

  tr_cancel_t stopping;  // Fires when the device begins to drain.
  tr_mutex_t mutex;      // Guards the count.
  size_t background_count;
  tr_condition_t background_ended;
} tr_device_t;

// The device borrows `env` until it is drained.
tr_status_t tr_device_create(const tr_env_t *env, tr_device_options_t options, tr_device_t **out_device);

// Waits for its background work and for the blocking streams, and ends its own streams.
// No step may be running or start later.
void tr_device_drain(tr_device_t *device);

// Drains first.
void tr_device_destroy(tr_device_t *device);

// Brackets work that belongs to no step, such as prefetching. It must end once `stopping` fires: draining waits for it.
void tr_device_begin_background(tr_device_t *device);
void tr_device_end_background(tr_device_t *device);

// Sees to it that pooled memory goes back to the system if it stays unused.
void tr_device_trim_later(tr_device_t *device);
