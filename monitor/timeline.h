// Lays a traced step out by task and stream.
#pragma once

#include "base/arena.h"
#include "proto/config.pb-c.h"
#include "proto/status.pb-c.h"

// The timeline lives in `arena`, and borrows nothing. It has no step, session or `runs`. NULL stats are empty ones.
tr_status_t tr_timeline_build(const Tensorflow__StepStats *stats, tr_arena_t *arena,
                              Tryst__V1__Timeline **out_timeline);
