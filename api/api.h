// The public header as Tryst's own code sees it. The build makes its tryst_status_t the same type as tr_status_t.
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/locale.h"
#include "tryst/tryst.h"

// For calls that only tidy up, so that a server that does not answer cannot keep a program from ending.
#define TR_TIDYING_PATIENCE (2 * TR_SECOND)

static inline size_t tr_list_length(tryst_list_t list) {
  size_t length = 0;
  while (list && list[length]) length++;
  return length;
}

static inline int64_t tr_deadline_of_timeout(int64_t timeout_ms) {
  return timeout_ms < 0 ? TR_NEVER : tr_deadline_after(timeout_ms, TR_MILLISECOND);
}

// Rounds up, so that the deadline has passed when the timeout has.
static inline int64_t tr_timeout_until(int64_t deadline) {
  if (deadline == TR_NEVER) return TRYST_FOREVER;
  int64_t left = deadline - tr_now();
  return left > 0 ? (left - 1) / TR_MILLISECOND + 1 : 0;
}

// Hands the bytes over as a text for tryst_free, and leaves `text` empty.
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

// Gives the pointer and leaves NULL in its place, so that the object outlives the scope.
#define TR_TAKE(pointer)                    \
  ({                                        \
    __typeof__(pointer) taken_ = (pointer); \
    (pointer) = NULL;                       \
    taken_;                                 \
  })
