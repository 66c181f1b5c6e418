#include "api/transfer.h"

#include "base/alloc.h"
#include "proto/master.pb-c.h"
#include "tensor/wire.h"

enum { FEED_FIELD = 2, FETCHED_FIELD = 1, TENSOR_FIELD = 2 };  // Of RunStepRequest, its response and NamedTensorProto.

static tr_status_t extend(tryst_session_t *session, Tensorflow__GraphDef *nodes, int64_t deadline) {
  if (!nodes->n_node) return TR_OK;
  Tensorflow__ExtendSessionRequest request = TENSORFLOW__EXTEND_SESSION_REQUEST__INIT;
  Tensorflow__GraphDef graph = *nodes;
  graph.versions = session->graph->model.def->versions;
  request.session_handle = session->handle;
  request.graph_def = &graph;
  request.current_graph_version = session->graph_version;
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ExtendSessionResponse *response = NULL;
  TR_TRY(tr_channel_call(session->client->channel, TR_MASTER_METHOD("ExtendSession"), &request, deadline,
                         &tensorflow__extend_session_response__descriptor, &arena, &response));
  session->graph_version = response->new_graph_version;
  return TR_OK;
}

tr_status_t tr_session_add_transfer(tryst_session_t *session, tr_transfer_maker_t maker, int64_t deadline,
                                    tr_transfer_mode_t *out_mode, tr_transfer_t **out_transfer) {
  TR_TRY(maker.make(maker.context, *out_mode = TR_TRANSFER_IN_PIECES, out_transfer));
  tr_status_t status = extend(session, (*out_transfer)->nodes, deadline);
  if (!tr_may_be_unknown_op(status)) return status;
  tr_status_free(status);
  tr_transfer_destroy(out_transfer);
  TR_TRY(maker.make(maker.context, *out_mode = TR_TRANSFER_WHOLE, out_transfer));
  return extend(session, (*out_transfer)->nodes, deadline);
}

// What one step has fetched, in the order of `names`.
typedef struct {
  tr_names_t names;
  tr_tensor_t *values;
} fetched_t;

static void clear_fetched(fetched_t *fetched) {
  for (int32_t i = 0; fetched->values && i < fetched->names.count; i++) tr_tensor_release(&fetched->values[i]);
  tr_free(fetched->values);
  *fetched = (fetched_t){0};
}

// The response has each distinct fetch once, in any order.
static tr_status_t read_fetch(void *context, tr_reader_t field) {
  const fetched_t *fetched = context;
  tr_reader_t tensor = {0};
  TR_AUTO_BUF rest = {0};
  TR_TRY(tr_wire_extract(field, TENSOR_FIELD, tr_wire_keep_field, &tensor, &rest));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__NamedTensorProto *named;
  TR_TRY(tr_message_unpack(&tensorflow__named_tensor_proto__descriptor, tr_buf_str(&rest), &arena, &named));
  for (int32_t i = 0; i < fetched->names.count; i++) {
    if (!tr_tensor_is_set(&fetched->values[i]) && strcmp(fetched->names.items[i], named->name) == 0)
      TR_TRY(tr_wire_read_tensor(NULL, tensor, &fetched->values[i]));
  }
  return TR_OK;
}

static tr_status_t read_response(void *context, tr_reader_t response) {
  const fetched_t *fetched = context;
  TR_AUTO_BUF rest = {0};
  TR_TRY(tr_wire_extract(response, FETCHED_FIELD, read_fetch, context, &rest));
  for (int32_t i = 0; i < fetched->names.count; i++) {
    if (!tr_tensor_is_set(&fetched->values[i]))
      return tr_error(TR_INTERNAL, "the master has not returned '%s'", fetched->names.items[i]);
  }
  return TR_OK;
}

static tr_status_t run_step(tryst_session_t *session, const tr_transfer_step_t *step, int64_t deadline,
                            fetched_t *out_fetched) {
  const tr_signature_t *signature = &step->signature;
  out_fetched->names = signature->fetches;
  if (!(out_fetched->values = tr_alloc_array((size_t)signature->fetches.count + 1, sizeof(tr_tensor_t))))
    return tr_out_of_memory();
  Tensorflow__RunStepRequest message = TENSORFLOW__RUN_STEP_REQUEST__INIT;
  message.session_handle = session->handle;
  message.fetch = (char **)signature->fetches.items;
  message.n_fetch = (size_t)signature->fetches.count;
  message.target = (char **)signature->targets.items;
  message.n_target = (size_t)signature->targets.count;
  TR_CLEANUP(tr_rope_deinit) tr_rope_t request = {0};
  tr_message_pack(&message, &request.own);
  for (int32_t i = 0; i < signature->feeds.count; i++)
    TR_TRY(tr_wire_write_tensor(&request, FEED_FIELD, signature->feeds.items[i], &step->feeds[i]));
  TR_TRY(tr_check_request_size(tr_rope_size(&request)));
  return tr_channel_call_encoded(session->client->channel, TR_MASTER_METHOD("RunStep"), &request, deadline,
                                 read_response, out_fetched);
}

tr_status_t tr_session_run_transfer(tryst_session_t *session, tr_transfer_t *transfer, int64_t deadline) {
  TR_CLEANUP(clear_fetched) fetched_t fetched = {0};
  for (;;) {
    const tr_transfer_step_t *step;
    TR_TRY(transfer->next(transfer, fetched.values, &step));
    if (!step) return TR_OK;
    clear_fetched(&fetched);
    tr_status_t status = run_step(session, step, deadline, &fetched);
    if (status && !(tr_may_be_unknown_op(status) && transfer->fall_back(transfer))) return status;
    tr_status_free(status);
  }
}
