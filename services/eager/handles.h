// The table of tensors that a context keeps for its client. Reference-counted, as a tr_object_t, and thread-safe.
//
// The table is also one of the context's resources. So a partition of a function that another task has split can reach
// the table through the ops _ReadHandle and _KeepHandle, and runs like any partition of a session.
#pragma once

#include "device/resources.h"
#include "executor/kernel.h"

typedef struct tr_handles tr_handles_t;

// Names one output of one operation. _ReadHandle takes it as a vector of two int64.
typedef struct {
  int64_t op_id;
  int64_t output;
} tr_handle_id_t;

// The kernels of _ReadHandle and _KeepHandle.
extern const tr_kernel_def_t tr_handle_kernels[];

// Creates the table, adds it to the resources, and gives a new reference.
tr_status_t tr_handles_create(tr_resources_t *resources, tr_handles_t **out_handles);

// Drops all tensors, and refuses new ones.
void tr_handles_close(tr_handles_t *handles);

size_t tr_handles_count(tr_handles_t *handles);

// Consumes `value`, and replaces any tensor that has this id. The value of a packed handle is the encoding of its
// SendPackedHandleOp.
tr_status_t tr_handles_keep(tr_handles_t *handles, tr_handle_id_t id, bool is_packed, tr_tensor_t *value);

// Shares the tensor that has this id. A packed handle is refused if `out_is_packed` is NULL. The error for an unknown
// id has the words from which ClusterCoordinator concludes that a task has restarted.
tr_status_t tr_handles_read(tr_handles_t *handles, tr_handle_id_t id, bool *out_is_packed, tr_tensor_t *out_value);

// Drops the tensor that has this id. An unknown id gives the same error as in tr_handles_read.
tr_status_t tr_handles_drop(tr_handles_t *handles, tr_handle_id_t id);
