// Host streams: the threads that run kernels and other work. Thread-safe.
//
// Streams come in groups. Each stream is one thread that runs its own queue in order. Work that needs no order is
// submitted to the group, where the first free stream takes it.
#pragma once

#include "base/clock.h"
#include "base/status.h"
#include "base/work.h"

typedef struct tr_streams tr_streams_t;
typedef struct tr_stream tr_stream_t;

typedef struct {
  const char *name;  // The name of the threads. It must outlive the group.
  int count;
  int max_count;      // If it is above `count`, the group may grow to this: see tr_stream_expect_wait.
  size_t stack_size;  // Zero means 8 MiB.
} tr_streams_options_t;

tr_status_t tr_streams_create(tr_streams_options_t options, tr_streams_t **out_streams);

// Waits until all the work that was submitted has run, including the work that it submits. Only one thread at a time
// may call this, and that thread must not be one of the group's streams.
void tr_streams_drain(tr_streams_t *streams);

// Drains the group, and then ends its threads.
void tr_streams_destroy(tr_streams_t *streams);

int tr_streams_count(const tr_streams_t *streams);
tr_stream_t *tr_streams_at(tr_streams_t *streams, int index);

// Returns the stream that the caller is running on, or NULL on any other thread.
tr_stream_t *tr_stream_current(void);

// Says that the caller is about to wait for another machine. If it runs on a stream of a group that may grow and has no
// idle stream, the group gets one more, so that its other work need not wait too.
void tr_stream_expect_wait(void);

// Returns whether the caller is running on one of the group's streams.
bool tr_streams_are_current(const tr_streams_t *streams);

// Runs `work` on an idle stream, or on the first stream that becomes free.
void tr_streams_submit(tr_streams_t *streams, tr_work_t *work);

// Returns whether a stream is idle. The answer is a hint, which may be out of date at once.
bool tr_streams_have_idle(const tr_streams_t *streams);

// Returns whether submitted work is waiting for a free stream. The answer is a hint, which may be out of date at once.
bool tr_streams_have_backlog(const tr_streams_t *streams);

// Runs `work` after all the work that was enqueued on this stream before.
void tr_stream_enqueue(tr_stream_t *stream, tr_work_t *work);

// Tells the stream how a piece of its work has ended. Consumes `status`. The stream keeps the first error, and goes on
// with its queue.
void tr_stream_report(tr_stream_t *stream, tr_status_t status);

// Returns a copy of the error that the stream keeps, or OK.
tr_status_t tr_stream_kept_error(tr_stream_t *stream);

// Waits for the work that was enqueued before this call, then returns the kept error and clears it. The error is
// cleared before any later work starts. If the monotonic `deadline` passes first, returns DEADLINE_EXCEEDED and leaves
// the stream and its error as they are. The stream's own thread must not call this.
tr_status_t tr_stream_block_until_done(tr_stream_t *stream, int64_t deadline);

// Gives the calling thread a stream's settings: the C locale, denormals that flush to zero, results that round to
// nearest, and libraries that start no threads of their own. Other threads that run kernels must call this.
void tr_thread_prepare_for_kernels(void);
