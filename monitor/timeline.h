// Arranges the nodes of a traced step into lanes, the rows of a timeline. A lane belongs to one task, and shows either
// one of its streams or nodes that were waiting.
#pragma once

#include "base/arena.h"
#include "proto/config.pb-c.h"
#include "proto/status.pb-c.h"

// Builds the timeline in `arena`. It borrows nothing from `stats`, which may be NULL and then counts as empty. The
// caller fills in the step, the session and `runs`.
tr_status_t tr_timeline_build(const Tensorflow__StepStats *stats, tr_arena_t *arena,
                              Tryst__V1__Timeline **out_timeline);
