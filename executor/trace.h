// A record of when each node of one step ran on one task. Only the step's executor writes to it.
#pragma once

#include "base/arena.h"
#include "proto/config.pb-c.h"
#include "tensor/tensor.h"

// Later events are dropped, so that a traced loop cannot use up memory.
enum { TR_MAX_TRACE_EVENTS = 200000 };

// Start from a zeroed one.
typedef struct {
  tr_arena_t arena;
  TR_VECTOR(Tensorflow__NodeExecStats *) events;
} tr_trace_t;

// Monotonic times.
typedef struct {
  int64_t scheduled;
  int64_t started;
  int64_t ended;
  uint32_t thread;
} tr_timing_t;

typedef struct {
  const char *name;
  const char *op_name;
  const char *const *input_names;
  int32_t input_count;
  const tr_tensor_t *outputs;
  int32_t output_count;
  tr_timing_t timing;
} tr_trace_event_t;

tr_status_t tr_trace_add(tr_trace_t *trace, const tr_trace_event_t *event);

// The kernel's id of the calling thread.
uint32_t tr_thread_id(void);
