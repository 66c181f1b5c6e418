// Handles, and the chores that make their tensors: at once, or in order on the thread of an asynchronous context.
#pragma once

#include "api/eager/remote_tensor.h"

// The program has one reference, and each chore that makes or uses it has one.
struct tryst_handle {
  tr_object_t object;
  tryst_context_t *context;
  tr_dtype_t dtype;

  // Its chore writes these, and they are constant once it is ready.
  tr_place_t place;
  int rank;
  int64_t *dims;
  tr_status_t failure;

  bool is_ready;     // The context's mutex guards these two.
  tr_buf_t mirrors;  // Of tr_place_t.
};

tr_status_t tr_handle_set_shape(tryst_handle_t *handle, tr_shape_t shape);

typedef struct tr_chore {
  tr_work_t work;
  tryst_context_t *context;
  tr_status_t (*perform)(struct tr_chore *chore);  // The inputs are ready and sound by then.
  int64_t deadline;
  tr_policies_t policies;  // Of the thread that asked.
  int32_t task;            // The one that it asked for.
  tr_arena_t arena;
  tryst_handle_t **inputs;
  size_t input_count;
  tryst_handle_t **outputs;
  size_t output_count;
  tr_node_t node;     // For an op.
  tr_tensor_t value;  // For a new tensor.
} tr_chore_t;

// `device` is as for tr_context_find_device.
tr_status_t tr_chore_create(tryst_context_t *context, tryst_handle_t *const *inputs, size_t input_count,
                            const char *device, int64_t timeout_ms, tr_chore_t **out_chore);
void tr_chore_destroy(tr_chore_t **chore);
#define TR_AUTO_CHORE TR_CLEANUP(tr_chore_destroy) tr_chore_t

tr_status_t tr_chore_add_outputs(tr_chore_t *chore, const tr_type_t *dtypes, size_t count);

// Performs the chore, or takes it and queues it. On success the program gets its references to the outputs.
tr_status_t tr_chore_submit(tr_chore_t **chore, tryst_handle_t **out_handles);

tr_status_t tr_chores_start_thread(tryst_context_t *context);

// Once `closing` has fired. The chores that are left fail.
void tr_chores_stop_thread(tryst_context_t *context);
