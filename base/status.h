// How functions report errors. A status is either TR_OK, which is NULL, or a pointer to a failure with a code and a
// message. Every failure must be returned, handed on or freed exactly once. If there is no memory for a new failure,
// the result is a plain RESOURCE_EXHAUSTED instead.
#pragma once

#include <stdbool.h>

#include "base/macros.h"

// The codes have the same numbers as in gRPC and TensorFlow.
typedef enum {
  TR_CODE_OK,
  TR_CANCELLED,
  TR_UNKNOWN,
  TR_INVALID_ARGUMENT,
  TR_DEADLINE_EXCEEDED,
  TR_NOT_FOUND,
  TR_ALREADY_EXISTS,
  TR_PERMISSION_DENIED,
  TR_RESOURCE_EXHAUSTED,
  TR_FAILED_PRECONDITION,
  TR_ABORTED,
  TR_OUT_OF_RANGE,
  TR_UNIMPLEMENTED,
  TR_INTERNAL,
  TR_UNAVAILABLE,
  TR_DATA_LOSS,
  TR_UNAUTHENTICATED,
} tr_code_t;

typedef struct tr_failure *tr_status_t;
#define TR_OK ((tr_status_t)NULL)

// Marks a function that always returns a failure.
#define TR_FAILS __attribute__((cold, returns_nonnull, warn_unused_result))

TR_FAILS TR_PRINTF(2, 3) tr_status_t tr_error(tr_code_t code, const char *format, ...);
#define tr_invalid(...) tr_error(TR_INVALID_ARGUMENT, __VA_ARGS__)
TR_FAILS tr_status_t tr_out_of_memory(void);

// Returns a failure with the message "<formatted text>: <strerror>", and with the code that suits `error_number`.
TR_FAILS TR_PRINTF(2, 3) tr_status_t tr_system_error(int error_number, const char *format, ...);

// Consumes `status`, and returns it with the message "<formatted text>: <old message>". OK stays OK.
TR_PRINTF(2, 3) tr_status_t tr_status_annotate(tr_status_t status, const char *format, ...);

// Consumes `status`, and returns it with the formatted text added to the end of its message. OK stays OK.
TR_PRINTF(2, 3) tr_status_t tr_status_append(tr_status_t status, const char *format, ...);

// Where a failure was caused. Code that acts on the cause reads these fields, and never the message. A field is NULL if
// it is not known. Annotating, appending to and cloning a status keep its origin.
typedef struct {
  const char *task;  // Such as "/job:ps/replica:0/task:1".
  const char *node;
  // The gRPC method whose call to `task` failed. If it is set, the message has TensorFlow's line about that call.
  const char *method;
} tr_origin_t;

// Consumes `status`, and lets OK through. Copies those fields of `origin` that the status does not have yet, so the
// code that is closest to the cause decides. The message stays as it is.
tr_status_t tr_status_blame(tr_status_t status, tr_origin_t origin);

// Returns the origin of a failure. Its strings are borrowed from the status.
tr_origin_t tr_status_origin(tr_status_t status);

tr_status_t tr_status_clone(tr_status_t status);
void tr_status_free(tr_status_t status);
tr_code_t tr_status_code(tr_status_t status);
const char *tr_status_message(tr_status_t status);
const char *tr_code_name(tr_code_t code);

// Consumes `status`. Stores it in `*first` if that is still OK, and frees it otherwise.
void tr_status_keep_first(tr_status_t *first, tr_status_t status);

// Evaluates `expression`, and if that gives a failure, returns the failure from the calling function.
#define TR_TRY(expression)                           \
  do {                                               \
    tr_status_t tried_ = (expression);               \
    if (TR_UNLIKELY(tried_ != TR_OK)) return tried_; \
  } while (0)

// Returns INVALID_ARGUMENT from the calling function unless `condition` holds.
#define TR_REQUIRE(condition, ...)                                 \
  do {                                                             \
    if (TR_UNLIKELY(!(condition))) return tr_invalid(__VA_ARGS__); \
  } while (0)
