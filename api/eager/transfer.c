// The calls that put a tensor on a task: from an array of the program, or from another handle.
#include "api/array.h"
#include "api/eager/context.h"

static tr_status_t write_value(tr_eager_op_t *op) {
  tryst_handle_t *handle = op->outputs[0];
  handle->tensor = tr_remote_tensor_new(op->client, op->task, handle->dtype);
  TR_TRY(tr_handle_set_shape(handle, tr_tensor_shape(&op->value)));
  return tr_remote_tensor_write(op->client, handle->tensor, &op->value, op->deadline);
}

tryst_status_t tryst_handle_create(tryst_context_t *context, const tryst_array_t *value, const char *device,
                                   int64_t timeout_ms, tryst_handle_t **out_handle) {
  *out_handle = NULL;
  TR_AUTO_EAGER_OP *op = NULL;
  TR_TRY(tr_context_new_op(context, NULL, 0, device, timeout_ms, &op));
  TR_TRY(tr_eager_op_add_outputs(op, &(tr_type_t){value->tensor.dtype}, 1));
  op->run = write_value;
  tr_tensor_share(&value->tensor, &op->value);
  // A queued op needs its own copy, because the program may write to the array once this call has returned.
  if (op->options.is_async) TR_TRY(tr_tensor_make_writable(NULL, &op->value));
  return tr_context_submit(context, &op, out_handle);
}

static tr_status_t copy(tr_eager_op_t *op) {
  const tryst_handle_t *original = op->inputs[0];
  tryst_handle_t *handle = op->outputs[0];
  handle->tensor = tr_remote_tensor_new(op->client, op->task, handle->dtype);
  TR_TRY(tr_handle_set_shape(handle, (tr_shape_t){original->rank, original->dims}));
  return tr_remote_tensor_copy(op->client, original->tensor, handle->tensor, op->deadline);
}

tryst_status_t tryst_handle_copy(tryst_handle_t *handle, const char *device, int64_t timeout_ms,
                                 tryst_handle_t **out_copy) {
  *out_copy = NULL;
  TR_REQUIRE(handle->dtype != TR_RESOURCE, "a resource cannot be copied; ops that use it go to its device");
  TR_AUTO_EAGER_OP *op = NULL;
  TR_TRY(tr_context_new_op(handle->context, &handle, 1, device, timeout_ms, &op));
  TR_TRY(tr_eager_op_add_outputs(op, &(tr_type_t){handle->dtype}, 1));
  op->run = copy;
  return tr_context_submit(handle->context, &op, out_copy);
}
