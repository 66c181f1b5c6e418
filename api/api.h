// Includes the public header for Tryst's own code, and adds the helpers that all of api/ shares. The build makes
// tryst_status_t the same type as tr_status_t.
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/locale.h"
#include "tryst/tryst.h"

// The timeout of calls that only clean up, so that a server that does not answer cannot keep a program from ending.
#define TR_CLEANUP_TIMEOUT (2 * TR_SECOND)

static inline size_t tr_list_length(tryst_list_t list) {
  size_t length = 0;
  while (list && list[length]) length++;
  return length;
}

// Turns a timeout of the public interface into a monotonic deadline.
static inline int64_t tr_deadline_of_timeout(int64_t timeout_ms) {
  return timeout_ms < 0 ? TR_NEVER : tr_deadline_after(timeout_ms, TR_MILLISECOND);
}

// Turns a deadline into a timeout. It rounds up, so that the deadline has passed when the timeout has.
static inline int64_t tr_timeout_until(int64_t deadline) {
  if (deadline == TR_NEVER) return TRYST_FOREVER;
  int64_t left = deadline - tr_now();
  return left > 0 ? (left - 1) / TR_MILLISECOND + 1 : 0;
}

// Moves the buffer's bytes into a C string that the program frees with tryst_free. On success `text` is left empty.
static inline tr_status_t tr_text_of_buf(tr_buf_t *text, char **out_text) {
  *out_text = NULL;
  tr_buf_append(text, "", 1);
  TR_TRY(tr_buf_status(text));
  *out_text = text->data;
  *text = (tr_buf_t){0};
  return TR_OK;
}

// TR_AUTO(step) *step = NULL; declares a pointer whose object is destroyed when it leaves scope.
#define TR_AUTO(noun) TR_CLEANUP(tr_auto_##noun) tryst_##noun##_t
#define TR_DEFINE_AUTO(noun) \
  static inline void tr_auto_##noun(tryst_##noun##_t **object) { tryst_##noun##_destroy(*object); }
TR_DEFINE_AUTO(array)
TR_DEFINE_AUTO(client)
TR_DEFINE_AUTO(context)
TR_DEFINE_AUTO(graph)
TR_DEFINE_AUTO(handle)
TR_DEFINE_AUTO(run)
TR_DEFINE_AUTO(session)
TR_DEFINE_AUTO(step)

// Evaluates to the pointer and sets the variable to NULL, so that an object declared with TR_AUTO outlives its scope.
#define TR_TAKE(pointer)                    \
  ({                                        \
    __typeof__(pointer) taken_ = (pointer); \
    (pointer) = NULL;                       \
    taken_;                                 \
  })
