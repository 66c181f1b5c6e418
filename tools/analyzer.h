// What clang-tidy's analyzer must be told: that an error is never OK. It ignores `returns_nonnull`, so it would follow
// failed calls down the path of success. compile_commands.py puts this before every source but base/status.c.
#pragma once

#include "base/status.h"

static inline tr_status_t tr_known_failure(tr_status_t status) {
  if (!status) __builtin_unreachable();
  return status;
}

#define tr_error(...) tr_known_failure(tr_error(__VA_ARGS__))
#define tr_system_error(...) tr_known_failure(tr_system_error(__VA_ARGS__))
#define tr_out_of_memory() tr_known_failure(tr_out_of_memory())

#define TR_FAILS_IF_GIVEN_A_FAILURE(function, status, ...)             \
  ({                                                                   \
    tr_status_t given_ = (status);                                     \
    given_ ? tr_known_failure(function(given_, __VA_ARGS__)) : given_; \
  })
#define tr_status_annotate(...) TR_FAILS_IF_GIVEN_A_FAILURE(tr_status_annotate, __VA_ARGS__)
#define tr_status_append(...) TR_FAILS_IF_GIVEN_A_FAILURE(tr_status_append, __VA_ARGS__)
