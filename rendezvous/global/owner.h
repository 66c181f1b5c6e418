// The job or isolated session to which a session's global transfers and collectives belong.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/status.h"

enum { TR_OWNER_NAME_SIZE = 96 };

typedef struct {
  // Identifies an isolated session, and is the same on all its tasks. Each attempt of a job is such a session. It is
  // zero for a session that shares its state.
  uint64_t id;
  uint64_t job;  // A hash of the job's id if the session is an attempt of a job, and otherwise zero.
  char name[TR_OWNER_NAME_SIZE];
  // Set this before removing what the owner has in the global rendezvous and in collective groups. Both check it under
  // their locks, so nothing can be added after the removal.
  atomic_bool has_left;
} tr_owner_t;

static inline tr_status_t tr_owner_check_present(const tr_owner_t *owner) {
  return owner->has_left ? tr_error(TR_ABORTED, "%s has ended, or this task has lost its master", owner->name) : TR_OK;
}
