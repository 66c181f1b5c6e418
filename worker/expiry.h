// Sweeps a worker several times in each orphan timeout. It closes the sessions whose master has gone, and ends the
// pulls that wait for a step which does not come.
#pragma once

#include "worker/session_internal.h"

typedef struct tr_expiry tr_expiry_t;

// Starts the timer, which runs until the worker stops. Borrows the pointers.
tr_status_t tr_expiry_create(const tr_worker_env_t *env, tr_session_table_t *sessions, tr_expiry_t **out_expiry);

// The worker must be stopped, and its device's timers must have ended.
void tr_expiry_destroy(tr_expiry_t *expiry);
