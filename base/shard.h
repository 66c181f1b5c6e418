// Spreads a loop over idle streams, with the caller taking part.
#pragma once

#include <stdint.h>

#include "base/streams.h"

typedef void tr_shard_fn(void *context, int64_t begin, int64_t end);

// Calls `body` on ranges that cover [0, count) once, on at most `max_threads` threads, and returns when all are done.
// `item_nanos` is a rough cost of one item; a loop that is too short to repay a hand-over stays in one piece.
// The ranges depend on which streams are idle, so results must not depend on the ranges.
void tr_streams_shard(tr_streams_t *streams, int max_threads, int64_t count, double item_nanos, tr_shard_fn *body,
                      void *context);
