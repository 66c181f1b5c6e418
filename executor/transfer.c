#include "executor/transfer.h"

#include "base/clock.h"
#include "executor/schedule.h"

typedef struct {
  tr_recv_t recv;
  tr_errand_t *errand;
} waiting_t;

static tr_key_t key_of(tr_cell_t *cell) {
  const tr_iteration_t *iteration = tr_cell_iteration(cell);
  return (tr_key_t){cell->node->details->edge, iteration->frame->id, iteration->number};
}

static void received(tr_recv_t *recv, tr_status_t status) {
  tr_errand_t *errand = TR_CONTAINER_OF(recv, waiting_t, recv)->errand;
  if (errand->call.output_count) {
    errand->outputs[0] = recv->value;
  } else {
    tr_tensor_release(&recv->value);
  }
  tr_errand_done(&errand->call, status);
}

static void await(tr_execution_t *execution, tr_cell_t *cell, tr_key_t key) {
  tr_errand_t *errand = tr_errand_create(execution, cell, sizeof(waiting_t));
  if (!errand) return;
  if (execution->run.trace) errand->timing.scheduled = errand->timing.started = tr_now();
  waiting_t *waiting = errand->call.scratch;
  waiting->errand = errand;
  waiting->recv.key = key;
  waiting->recv.route = cell->node->details->route;
  waiting->recv.cancel = NULL;  // The step's own token aborts the whole rendezvous.
  waiting->recv.done = received;
  tr_rendezvous_recv(execution->run.rendezvous, &waiting->recv);
}

void tr_run_recv(tr_execution_t *execution, tr_cell_t *cell) { await(execution, cell, key_of(cell)); }

bool tr_run_send(tr_execution_t *execution, tr_cell_t *cell, tr_tensor_t *value) {
  const tr_plan_node_t *node = cell->node;
  const tr_node_details_t *details = node->details;
  tr_parcel_t parcel = {.key = key_of(cell)};
  if (value) tr_tensor_move(value, &parcel.value);
  parcel.wants_receipt = details->credit >= 0 && tr_credit_spend(&execution->credits[details->credit], &parcel.value);
  execution->root_sends_left -= details->frame == TR_ROOT_FRAME;
  tr_status_t status = tr_rendezvous_send(execution->run.rendezvous, details->route, &parcel);
  if (status) tr_execution_fail(execution, node, status);
  if (status || !parcel.wants_receipt) return true;
  await(execution, cell, tr_receipt_key(parcel.key));
  return false;
}
