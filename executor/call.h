// What executor/functions.c and executor/call.c share.
#pragma once

#include "executor/functions.h"

// The fields after `is_compiled` are written once, before that is set.
typedef struct {
  tr_function_t function;
  atomic_uint start_count;  // Relaxed: it only spreads the work.
  atomic_bool is_compiled;
  tr_plan_t *plan;
  int32_t arg_count;
  int32_t result_count;
} tr_body_t;

// Does nothing if it is compiled already. It may take long, so it is for the blocking streams.
tr_status_t tr_body_compile(tr_body_t *body);

// The `start` of a body's function.
void tr_body_start(tr_function_call_t *call);
