#include "api/eager/op.h"

#include "base/alloc.h"

void tr_eager_op_destroy(tr_eager_op_t **op) {
  tr_eager_op_t *gone = TR_TAKE(*op);
  if (!gone) return;
  for (size_t i = 0; i < gone->input_count; i++) tr_release(&gone->inputs[i]->object);
  for (size_t i = 0; i < gone->output_count; i++) tr_release(&gone->outputs[i]->object);
  tr_tensor_release(&gone->value);
  tr_arena_deinit(&gone->arena);
  tr_free(gone);
}

tr_status_t tr_eager_op_set_inputs(tr_eager_op_t *op, tryst_handle_t *const *inputs, size_t count) {
  if (!(op->inputs = TR_ARENA_NEW(&op->arena, tryst_handle_t *, count + 1))) return tr_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    TR_REQUIRE(inputs[i] && inputs[i]->context == op->context, "input %zu is no handle of this context", i);
    op->inputs[op->input_count++] = (tryst_handle_t *)tr_retain(&inputs[i]->object);
  }
  return TR_OK;
}

tr_status_t tr_eager_op_add_outputs(tr_eager_op_t *op, const tr_type_t *dtypes, size_t count) {
  if (!(op->outputs = TR_ARENA_NEW(&op->arena, tryst_handle_t *, count + 1))) return tr_out_of_memory();
  while (op->output_count < count) {
    tryst_handle_t *handle = tr_handle_new(op->context, op->client, dtypes[op->output_count]);
    if (!handle) return tr_out_of_memory();
    op->outputs[op->output_count++] = handle;
  }
  return TR_OK;
}

void tr_eager_op_share_outputs(const tr_eager_op_t *op, tryst_handle_t **out_handles) {
  for (size_t i = 0; i < op->output_count; i++) out_handles[i] = (tryst_handle_t *)tr_retain(&op->outputs[i]->object);
}

tr_status_t tr_eager_op_run(tr_eager_op_t *op) {
  TR_TRY(tr_cancel_reason(&op->client->closing));
  for (size_t i = 0; i < op->input_count; i++) TR_TRY(tr_status_clone(op->inputs[i]->failure));
  tr_status_t status = op->run(op);
  return op->node.op ? tr_status_annotate(status, "%s", op->node.op_name) : status;
}
