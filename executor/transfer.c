#include "executor/transfer.h"

#include "base/clock.h"
#include "device/deferred.h"
#include "executor/pieces.h"
#include "executor/profiling.h"
#include "executor/schedule.h"
#include "rendezvous/credit.h"
#include "rendezvous/encoding_cost.h"

tr_key_t tr_transfer_key(tr_node_activation_t *activation) {
  const tr_iteration_t *iteration = tr_activation_iteration(activation);
  return (tr_key_t){activation->node->details->edge, iteration->frame->id, iteration->number};
}

static void add_to_pulls(tr_waits_t *waits, tr_transfer_wait_t *waiting) {
  tr_lock(&waits->mutex);
  if (!waits->pulls.next) tr_list_init(&waits->pulls);
  tr_list_append(&waits->pulls, &waiting->place_in_pulls);
  tr_unlock(&waits->mutex);
}

static void remove_from_pulls(tr_waits_t *waits, tr_transfer_wait_t *waiting) {
  tr_lock(&waits->mutex);
  tr_list_unlink(&waiting->place_in_pulls);
  tr_unlock(&waits->mutex);
}

static void received(tr_recv_t *recv, tr_status_t status) {
  tr_transfer_wait_t *waiting = TR_CONTAINER_OF(recv, tr_transfer_wait_t, recv);
  tr_node_task_t *node_task = waiting->node_task;
  if (waiting->listed_in) remove_from_pulls(waiting->listed_in, waiting);
  if (node_task->call.output_count) {
    node_task->outputs[0] = recv->value;
    if (TR_UNLIKELY(node_task->activation->node->details->dtype_in_pieces) && !status)
      status = tr_expect_pieces(node_task, node_task->outputs);
  } else {
    tr_tensor_release(&recv->value);
  }
  tr_node_task_done(&node_task->call, status);
}

const tr_transfer_wait_t *tr_transfer_wait_of(const tr_recv_t *recv) {
  return recv->done == received ? TR_CONTAINER_OF(recv, tr_transfer_wait_t, recv) : NULL;
}

// The node task's scratch starts with a tr_transfer_wait_t.
static void await(tr_node_task_t *node_task, tr_key_t key) {
  tr_transfer_wait_t *waiting = node_task->call.scratch;
  waiting->node_task = node_task;
  waiting->since = tr_coarse_now();
  waiting->recv.key = key;
  waiting->recv.route = node_task->activation->node->details->route;
  waiting->recv.cancel = NULL;  // The step's own token aborts the whole rendezvous.
  waiting->recv.done = received;
  waiting->listed_in = waiting->recv.route.kind == TR_ROUTE_PULLED ? node_task->execution->run.waits : NULL;
  if (waiting->listed_in) add_to_pulls(waiting->listed_in, waiting);
  tr_rendezvous_recv(node_task->execution->run.rendezvous, &waiting->recv);
}

static tr_node_task_t *begin_task(tr_execution_t *execution, tr_node_activation_t *activation, size_t scratch_size) {
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, scratch_size);
  if (node_task && tr_times_all_nodes(execution)) node_task->timing.scheduled = node_task->timing.started = tr_now();
  return node_task;
}

void tr_run_recv(tr_execution_t *execution, tr_node_activation_t *activation) {
  tr_node_task_t *node_task = begin_task(execution, activation, sizeof(tr_transfer_wait_t));
  if (node_task) await(node_task, tr_transfer_key(activation));
}

typedef struct {
  tr_transfer_wait_t waiting;
  tr_tensor_message_t message;
} slow_send_t;

static void send_slowly(tr_work_t *work) {
  tr_node_task_t *node_task = TR_CONTAINER_OF(work, tr_node_task_t, work);
  tr_tensor_message_t *message = &((slow_send_t *)node_task->call.scratch)->message;
  tr_route_t route = node_task->activation->node->details->route;
  tr_status_t status = tr_rendezvous_send(node_task->execution->run.rendezvous, route, message);
  if (status || !message->wants_ack) {
    tr_node_task_done(&node_task->call, status);
  } else {
    await(node_task, tr_ack_key(message->key));
  }
}

static void send_on_stream(tr_execution_t *execution, tr_node_activation_t *activation, tr_tensor_message_t *message) {
  tr_node_task_t *node_task = begin_task(execution, activation, sizeof(slow_send_t));
  if (!node_task) {
    tr_tensor_release(&message->value);
    return;
  }
  ((slow_send_t *)node_task->call.scratch)->message = *message;
  node_task->work.run = send_slowly;
  tr_streams_submit(execution->plan->options.device->streams, &node_task->work);
}

bool tr_run_send(tr_execution_t *execution, tr_node_activation_t *activation, tr_tensor_t *value) {
  const tr_plan_node_t *node = activation->node;
  const tr_node_details_t *details = node->details;
  execution->root_sends_left -= details->frame == TR_ROOT_FRAME;
  if (TR_UNLIKELY(details->dtype_in_pieces) && value && tr_tensor_bytes(value) >= TR_MIN_DEFERRED_BYTES) {
    tr_send_in_pieces(execution, activation, value);
    return false;
  }
  tr_tensor_message_t message = {.key = tr_transfer_key(activation)};
  if (value) tr_tensor_move(value, &message.value);
  message.wants_ack = details->credit >= 0 && tr_credit_spend(&execution->credits[details->credit], &message.value);
  if (TR_UNLIKELY(tr_is_too_slow_to_send_here(&message.value)) && details->route.kind != TR_ROUTE_LOCAL) {
    send_on_stream(execution, activation, &message);
    return false;
  }
  tr_status_t status = tr_rendezvous_send(execution->run.rendezvous, details->route, &message);
  if (status) tr_execution_fail(execution, node, status);
  if (status || !message.wants_ack) return true;
  tr_node_task_t *node_task = begin_task(execution, activation, sizeof(tr_transfer_wait_t));
  if (node_task) await(node_task, tr_ack_key(message.key));
  return false;
}
