// The preflight check of a job. It finds two mistakes that the graph already shows, but that a session would report
// only when a step runs: a placeholder without a feed, and a read of a variable that nothing has initialized.
#pragma once

#include "graph/passes/prune.h"
#include "master/session.h"

// `starts_empty` says that no variable has a value when the step starts. The session's graph must not be growing.
tr_status_t tr_preflight_check(const tr_session_t *session, const tr_signature_t *signature, bool starts_empty);
