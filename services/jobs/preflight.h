// Faults that a session would report only when a step runs, but that the graph already shows.
#pragma once

#include "master/session.h"

// `starts_empty` says that no variable has a value when the step starts. The session's graph must not be growing.
tr_status_t tr_preflight_check(const tr_session_t *session, const tr_signature_t *signature, bool starts_empty);
