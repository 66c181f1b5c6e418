// Ends the sessions that their clients have left, and keeps the tasks from doing so with those that live.
#pragma once

#include "master/state.h"

// From now on, closes the sessions that go unused for the session timeout.
void tr_master_sweep_later(tr_master_t *master);

// The link to `address` has broken, so a task there takes this master's sessions for orphans. Tells it otherwise
// over a new link. If that one breaks or never opens, this is called again.
void tr_master_claim_later(tr_master_t *master, const char *address);
