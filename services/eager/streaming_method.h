// EagerService's StreamingEnqueue method.
//
// A request is read only once the previous one is answered. That keeps the requests in order, and holds back a client
// that is ahead. A failure ends the stream, and so drops the requests behind it.
#pragma once

#include "services/eager/context_table.h"

typedef struct {
  tr_context_table_t *contexts;
  tr_streams_t *host_streams;  // Long requests are unpacked on these.
  int64_t max_request_size;
} tr_streaming_enqueue_t;

// `method` must outlive the listener's calls.
tr_status_t tr_eager_add_streaming_method(tr_streaming_enqueue_t *method, tr_listener_t *listener);
