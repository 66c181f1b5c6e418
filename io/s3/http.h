// Sends HTTP requests with libcurl, over connections that are kept for later requests. Thread-safe.
#pragma once

#include "base/buf.h"
#include "base/cancel.h"

// How soon a thread that waits notices that it has been cancelled.
#define TR_CANCEL_POLL_TIME (10 * TR_MILLISECOND)

// Says when to give up on a request and its retries. A zeroed struct sets no limit.
typedef struct {
  const tr_cancel_t *cancel;
  int64_t deadline;  // A monotonic time.
} tr_wait_limit_t;

// Returns the reason for the cancellation, DEADLINE_EXCEEDED or OK.
tr_status_t tr_wait_limit_check(tr_wait_limit_t limit);

// Sleeps for `duration`, unless the limit is reached sooner.
tr_status_t tr_wait_limit_sleep(tr_wait_limit_t limit, int64_t duration);

typedef struct {
  const char *ca_file;  // NULL for the system's authorities.
  int64_t connect_timeout;
  int64_t stall_timeout;  // A request fails if no byte moves for this long.
  int max_attempts;
} tr_http_options_t;

typedef struct {
  const char *method;
  const char *url;
  const char *const *headers;  // Such as "range:bytes=0-9". The array ends with NULL.
  tr_str_t body;               // Sent if its `data` is not NULL.
  void *space;                 // If not NULL, the body of a successful response goes here.
  size_t space_size;
} tr_http_request_t;

// A zeroed response is empty.
typedef struct {
  int code;
  size_t size;  // Of what was put into the request's `space`.
  tr_buf_t body;
  tr_buf_t headers;
} tr_http_response_t;

void tr_http_response_deinit(tr_http_response_t *response);
#define TR_AUTO_RESPONSE TR_CLEANUP(tr_http_response_deinit) tr_http_response_t

// Returns "" if the response has no such header.
const char *tr_http_header(const tr_http_response_t *response, const char *name);

// Sends a request once, and replaces `*response`. Any whole response is OK. A failure that may pass is UNAVAILABLE.
// Redirections are not followed.
tr_status_t tr_http_send(const tr_http_options_t *options, tr_wait_limit_t limit, const tr_http_request_t *request,
                         tr_http_response_t *response);

// Calls `attempt` until it gives anything but UNAVAILABLE, with growing pauses, for a bounded time and number of calls.
tr_status_t tr_http_retry(const tr_http_options_t *options, tr_wait_limit_t limit,
                          tr_status_t (*attempt)(void *context), void *context);

// Appends text in which all but the unreserved characters and those of `kept` are percent-encoded. That is the only
// encoding that a signature allows. A zero byte follows, as after tr_buf_printf.
void tr_url_append_encoded(tr_buf_t *url, tr_str_t text, const char *kept);
