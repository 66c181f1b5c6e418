// The tensors that a context keeps for its client. Counted and thread-safe.
//
// The table is also one of the context's resources. So a partition that another task has cut from a function reaches
// it through two ops, _ReadHandle and _KeepHandle, and runs like any partition of a session.
#pragma once

#include "device/resources.h"

typedef struct tr_handles tr_handles_t;

// _ReadHandle takes one of these as a vector of two int64.
typedef struct {
  int64_t op_id;
  int64_t output;
} tr_handle_id_t;

// Makes the table, and puts it among the resources.
tr_status_t tr_handles_create(tr_resources_t *resources, tr_handles_t **out_handles);

// Drops all tensors, and refuses new ones.
void tr_handles_close(tr_handles_t *handles);

size_t tr_handles_count(tr_handles_t *handles);

// Consumes `value`, and replaces any tensor of that id. A packed one is the bytes of a SendPackedHandleOp.
tr_status_t tr_handles_keep(tr_handles_t *handles, tr_handle_id_t id, bool is_packed, tr_tensor_t *value);

// These two fail with the words by which ClusterCoordinator knows that a task has restarted. Without `out_is_packed`, a
// packed handle is refused.
tr_status_t tr_handles_read(tr_handles_t *handles, tr_handle_id_t id, bool *out_is_packed, tr_tensor_t *out_value);
tr_status_t tr_handles_drop(tr_handles_t *handles, tr_handle_id_t id);
