#include "executor/transfer.h"

#include "base/clock.h"
#include "executor/schedule.h"
#include "rendezvous/credit.h"

tr_key_t tr_transfer_key(tr_node_activation_t *activation) {
  const tr_iteration_t *iteration = tr_activation_iteration(activation);
  return (tr_key_t){activation->node->details->edge, iteration->frame->id, iteration->number};
}

static void list_if_pulled(tr_transfer_wait_t *waiting, bool is_waiting) {
  tr_waits_t *waits = waiting->node_task->execution->run.waits;
  // The node's route is read, because the transport may change the receive's.
  if (waiting->node_task->activation->node->details->route.kind != TR_ROUTE_PULLED || !waits) return;
  tr_lock(&waits->mutex);
  if (!waits->pulls.next) tr_list_init(&waits->pulls);
  if (is_waiting) {
    tr_list_append(&waits->pulls, &waiting->place_in_pulls);
  } else {
    tr_list_unlink(&waiting->place_in_pulls);
  }
  tr_unlock(&waits->mutex);
}

static void received(tr_recv_t *recv, tr_status_t status) {
  tr_transfer_wait_t *waiting = TR_CONTAINER_OF(recv, tr_transfer_wait_t, recv);
  tr_node_task_t *node_task = waiting->node_task;
  list_if_pulled(waiting, false);
  if (node_task->call.output_count) {
    node_task->outputs[0] = recv->value;
  } else {
    tr_tensor_release(&recv->value);
  }
  tr_node_task_done(&node_task->call, status);
}

const tr_transfer_wait_t *tr_transfer_wait_of(const tr_recv_t *recv) {
  return recv->done == received ? TR_CONTAINER_OF(recv, tr_transfer_wait_t, recv) : NULL;
}

static void await(tr_execution_t *execution, tr_node_activation_t *activation, tr_key_t key) {
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, sizeof(tr_transfer_wait_t));
  if (!node_task) return;
  if (execution->run.trace) node_task->timing.scheduled = node_task->timing.started = tr_now();
  tr_transfer_wait_t *waiting = node_task->call.scratch;
  waiting->node_task = node_task;
  waiting->since = tr_coarse_now();
  waiting->recv.key = key;
  waiting->recv.route = activation->node->details->route;
  waiting->recv.cancel = NULL;  // The step's own token aborts the whole rendezvous.
  waiting->recv.done = received;
  list_if_pulled(waiting, true);
  tr_rendezvous_recv(execution->run.rendezvous, &waiting->recv);
}

void tr_run_recv(tr_execution_t *execution, tr_node_activation_t *activation) {
  await(execution, activation, tr_transfer_key(activation));
}

bool tr_run_send(tr_execution_t *execution, tr_node_activation_t *activation, tr_tensor_t *value) {
  const tr_plan_node_t *node = activation->node;
  const tr_node_details_t *details = node->details;
  tr_tensor_message_t message = {.key = tr_transfer_key(activation)};
  if (value) tr_tensor_move(value, &message.value);
  message.wants_ack = details->credit >= 0 && tr_credit_spend(&execution->credits[details->credit], &message.value);
  execution->root_sends_left -= details->frame == TR_ROOT_FRAME;
  tr_status_t status = tr_rendezvous_send(execution->run.rendezvous, details->route, &message);
  if (status) tr_execution_fail(execution, node, status);
  if (status || !message.wants_ack) return true;
  await(execution, activation, tr_ack_key(message.key));
  return false;
}
