// Runs the kernels of one queue of int64 scalars directly, each in a step of its own.
#pragma once

#include "executor/kernel.h"
#include "tests/support/support.h"

typedef struct {
  tr_ops_t ops;
  tr_device_t *device;
  tr_resources_t *resources;
  int64_t capacity;
  tr_tensor_t handle;
} rig_t;

// Start from a zeroed one.
typedef struct {
  tr_cancel_t *shared_cancel;  // Optional: makes the run part of another's step.
  bool cancels_pending_enqueues;

  atomic_int done_count;
  tr_code_t code;
  tr_call_t call;
  tr_context_t context;
  tr_cancel_t cancel;
  tr_tensor_t inputs[2];
  tr_tensor_t output;
  _Alignas(max_align_t) char scratch[256];
} run_t;

// A `memory_limit` of zero is the default.
void rig_init(rig_t *rig, const char *queue_op, int64_t capacity, size_t memory_limit);
void rig_deinit(rig_t *rig);

// Consumes `operand`, which may be empty.
void run_start(rig_t *rig, run_t *run, const char *op_name, tr_tensor_t operand);
void run_cancel(run_t *run);
void run_deinit(run_t *run);

// Enqueues first, first + 1 and so on.
void start_enqueue_many(rig_t *rig, run_t *run, int64_t first, int64_t count);
void start_dequeue_many(rig_t *rig, run_t *run, int32_t count);

// These assert that the op finishes at once, and succeeds.
void enqueue_now(rig_t *rig, int64_t first, int64_t count);
void close_now(rig_t *rig, bool cancels_pending_enqueues);
int64_t size_now(rig_t *rig);

// These assert that the run has finished exactly once, and then deinit it.
void expect_code(run_t *run, tr_code_t code);
void expect_elements(run_t *run, int64_t first, int64_t count);

// Asserts that the queue holds exactly these elements, and takes them.
void expect_contents(rig_t *rig, int64_t first, int32_t count);
