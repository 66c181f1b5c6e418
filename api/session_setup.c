// Opens a session and runs the steps that restore its model's variables and fill its tables.
#include "api/transfer.h"

static tr_status_t run_node(tryst_session_t *session, const char *node, int64_t deadline) {
  TR_AUTO(step) *step = NULL;
  TR_TRY(tryst_step_prepare(session, NULL, NULL, TRYST_LIST(node), NULL, tr_timeout_until(deadline), &step));
  return tryst_step_run(step, NULL, tr_timeout_until(deadline), NULL);
}

static tr_status_t make_restore(void *context, tr_transfer_mode_t mode, tr_transfer_t **out_transfer) {
  return tr_graph_create_restore(((tryst_session_t *)context)->graph, mode, out_transfer);
}

static tr_status_t restore(tryst_session_t *session, int64_t deadline) {
  TR_AUTO_TRANSFER *transfer = NULL;
  tr_transfer_mode_t mode;
  TR_TRY(tr_session_add_transfer(session, (tr_transfer_maker_t){make_restore, session}, deadline, &mode, &transfer));
  return tr_session_run_transfer(session, transfer, deadline);
}

tryst_status_t tryst_session_open(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t options,
                                  int64_t timeout_ms, tryst_session_t **out_session) {
  *out_session = NULL;
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_AUTO(session) *session = NULL;
  TR_TRY(tr_session_open_bare(client, graph, options, deadline, &session));
  if (graph->model.prefix) TR_TRY(tr_status_annotate(restore(session, deadline), "restoring the variables"));
  for (int i = 0; i < graph->model.setup_nodes.count; i++) {
    tr_status_t status = run_node(session, graph->model.setup_nodes.items[i], deadline);
    TR_TRY(tr_status_annotate(status, "setting up the model's tables"));
  }
  *out_session = TR_TAKE(session);
  return TR_OK;
}
