// Holds a MasterService call while it waits for tasks. If the client cancels the call or its deadline nears, this
// answers it early with an error, and the work that it waited for goes on. Thread-safe.
#pragma once

#include "base/buf.h"
#include "rpc/grpc/request.h"

typedef struct tr_early_reply tr_early_reply_t;

// Appends what the call is waiting for, as the text of a deadline error. Runs on the timers' thread.
typedef void tr_describe_wait_fn(tr_early_reply_t *reply, tr_buf_t *text);

// The caller owns this. Its fields are private.
struct tr_early_reply {
  tr_timers_t *timers;
  tr_request_t *request;
  tr_describe_wait_fn *describe_wait;
  atomic_bool is_taken;  // Whoever sets it answers the request.
  tr_watch_t watch;
  tr_timer_t timer;
};

// Takes the request over until tr_early_reply_disarm.
void tr_early_reply_arm(tr_early_reply_t *reply, tr_timers_t *timers, tr_request_t *request,
                        tr_describe_wait_fn *describe_wait);

// Returns the request for the caller to answer, or NULL if it has been answered early. Afterwards `reply` may be freed.
tr_request_t *tr_early_reply_disarm(tr_early_reply_t *reply);
