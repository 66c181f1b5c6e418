// Decides how long sessions live, on the master and on its tasks. Thread-safe.
//
// The master closes a client's session once it has gone unused for the session timeout, or up to a quarter of that
// later. A task closes the sessions of a master whose link has broken, after its orphan timeout. So half a second after
// a link breaks, this module claims the sessions on that task over a new link. If the new link breaks too, or never
// opens, it claims them again.
#pragma once

#include "master/session_manager.h"

typedef struct tr_master_expiry tr_master_expiry_t;

// Borrows all that it is given. Starts a timer, and registers with the links' dispatcher for lost links.
tr_status_t tr_master_expiry_create(const tr_master_options_t *options, tr_session_manager_t *sessions,
                                    tr_master_expiry_t **out_expiry);

// Stops the timers for good.
void tr_master_expiry_stop(tr_master_expiry_t *expiry);

// Call this once it is stopped and the links are closed.
void tr_master_expiry_destroy(tr_master_expiry_t *expiry);
