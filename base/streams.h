// Host streams: the threads that run kernels. Thread-safe.
//
// Each stream runs its own queue in order. Unordered work goes to the group, where the first free stream takes it.
#pragma once

#include "base/status.h"
#include "base/work.h"

typedef struct tr_streams tr_streams_t;
typedef struct tr_stream tr_stream_t;

typedef struct {
  const char *name;  // Of the threads.
  int count;
  size_t stack_size;  // Zero for 8 MiB.
} tr_streams_options_t;

tr_status_t tr_streams_create(tr_streams_options_t options, tr_streams_t **out_streams);

// Waits until all the work that was submitted has run, including the work that it submits. One thread at a time may
// call this, and it must not be one of these streams.
void tr_streams_drain(tr_streams_t *streams);

// Drains them first.
void tr_streams_destroy(tr_streams_t *streams);

int tr_streams_count(const tr_streams_t *streams);
tr_stream_t *tr_streams_at(tr_streams_t *streams, int index);

// The stream that the caller is running on, or NULL, and whether that is one of these.
tr_stream_t *tr_stream_current(void);
bool tr_streams_are_current(const tr_streams_t *streams);

void tr_streams_submit(tr_streams_t *streams, tr_work_t *work);

// Submits the work only if a stream is idle.
bool tr_streams_offer(tr_streams_t *streams, tr_work_t *work);

// Hints, which may be out of date at once.
bool tr_streams_have_idle(const tr_streams_t *streams);
bool tr_streams_have_backlog(const tr_streams_t *streams);

// Runs `work` after all that was enqueued on this stream before.
void tr_stream_enqueue(tr_stream_t *stream, tr_work_t *work);

// Consumes `status`. The stream keeps the first failure, and goes on with its queue.
void tr_stream_report(tr_stream_t *stream, tr_status_t status);

// Waits for all that was enqueued before, then returns and clears the kept failure. Not for a stream's own thread.
tr_status_t tr_stream_block_until_done(tr_stream_t *stream);

// Gives the calling thread a stream's settings: denormals flush to zero, results round to nearest, and libraries
// start no threads of their own. For other threads that run kernels.
void tr_thread_prepare_for_kernels(void);
