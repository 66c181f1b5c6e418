// The messages of such an edge are numbered by the iteration in their keys, since the edge lies in no loop. The first
// is the tensor's shape, in a dtype that the tensor does not have. The second is empty, and its ack says that the
// consumer has begun to read. The others are vectors of elements, and the sender stays only a few of them ahead of
// their acks.
#include "executor/pieces.h"

#include "base/alloc.h"
#include "device/deferred.h"
#include "device/save_hold.h"
#include "executor/schedule.h"

enum { SHAPE_MESSAGE, START_MESSAGE };
enum { PIECE_BYTES = 1 << 20, MAX_UNACKED_PIECES = 4 };

static tr_key_t key_of(const tr_node_task_t *node_task, uint64_t number) {
  tr_node_activation_t *activation = node_task->activation;
  return (tr_key_t){activation->node->details->edge, tr_activation_iteration(activation)->frame->id, number};
}

static tr_dtype_t dtype_of_shape(tr_dtype_t dtype) { return dtype == TR_INT64 ? TR_UINT64 : TR_INT64; }

// ---- The sender ----

typedef struct {
  tr_recv_t ack;
  tr_node_task_t *node_task;
  tr_tensor_t value;  // Unless it is deferred, it is on its way to a save.
  int64_t position;
  uint64_t next_number;
  uint64_t first_unacked;
} sender_t;

static const tr_device_t *device_of(const sender_t *sender) { return sender->node_task->call.context->device; }

static void finish(sender_t *sender, tr_status_t status) {
  if (tr_deferred_of(&sender->value)) {
    tr_tensor_release(&sender->value);
  } else {
    tr_save_let_go(device_of(sender), &sender->value);
  }
  tr_node_task_done(&sender->node_task->call, status);
}

// Consumes `value`.
static tr_status_t send_next(sender_t *sender, tr_tensor_t *value) {
  const tr_node_task_t *node_task = sender->node_task;
  tr_tensor_message_t message = {key_of(node_task, sender->next_number),
                                 .wants_ack = sender->next_number != SHAPE_MESSAGE};
  sender->next_number++;
  tr_tensor_move(value, &message.value);
  return tr_rendezvous_send(node_task->execution->run.rendezvous, node_task->activation->node->details->route,
                            &message);
}

static tr_status_t send_piece(sender_t *sender) {
  const tr_tensor_t *value = &sender->value;
  int64_t count = TR_MIN(value->count - sender->position, (int64_t)(PIECE_BYTES / tr_dtype_size(value->dtype)));
  tr_deferred_t *deferred = tr_deferred_of(value);
  TR_AUTO_TENSOR piece = {0};
  if (deferred) {
    TR_TRY(tr_tensor_create(device_of(sender)->memory, value->dtype, TR_SHAPE(count), &piece));
    const tr_cancel_t *cancel = sender->node_task->call.context->cancel;
    TR_TRY(deferred->read(deferred, &(tr_deferred_read_t){sender->position, &piece, .cancel = cancel}));
  } else {
    TR_TRY(tr_tensor_view(value, sender->position, TR_SHAPE(count), &piece));
  }
  sender->position += count;
  TR_TRY(send_next(sender, &piece));
  tr_hand_over_deferred();
  return TR_OK;
}

static void on_ack(tr_recv_t *ack, tr_status_t status) {
  sender_t *sender = TR_CONTAINER_OF(ack, sender_t, ack);
  if (status) {
    finish(sender, status);
    return;
  }
  tr_tensor_release(&ack->value);
  sender->first_unacked++;
  const tr_device_t *device = device_of(sender);
  const tr_deferred_t *deferred = tr_deferred_of(&sender->value);
  tr_streams_submit(deferred && !deferred->is_in_memory ? device->env->blocking_streams : device->streams,
                    &sender->node_task->work);
}

static void await_ack(sender_t *sender, tr_status_t status) {
  if (status || sender->first_unacked == sender->next_number) {
    finish(sender, status);
    return;
  }
  const tr_node_task_t *node_task = sender->node_task;
  sender->ack = (tr_recv_t){.key = tr_ack_key(key_of(node_task, sender->first_unacked)),
                            .route = node_task->activation->node->details->route,
                            .done = on_ack};
  tr_rendezvous_recv(node_task->execution->run.rendezvous, &sender->ack);
}

static void send_pieces(tr_work_t *work) {
  sender_t *sender = TR_CONTAINER_OF(work, tr_node_task_t, work)->call.scratch;
  tr_status_t status = TR_OK;
  while (!status && sender->position < sender->value.count &&
         sender->next_number - sender->first_unacked < MAX_UNACKED_PIECES)
    status = send_piece(sender);
  await_ack(sender, status);
}

static tr_status_t announce(sender_t *sender) {
  const tr_tensor_t *value = &sender->value;
  tr_tensor_t shape;
  TR_TRY(tr_tensor_create(NULL, dtype_of_shape(value->dtype), TR_SHAPE(value->rank), &shape));
  memcpy(tr_tensor_data(&shape), tr_tensor_dims(value), tr_tensor_bytes(&shape));
  TR_TRY(send_next(sender, &shape));
  return send_next(sender, &(tr_tensor_t){0});
}

void tr_send_in_pieces(tr_execution_t *execution, tr_node_activation_t *activation, tr_tensor_t *value) {
  tr_node_task_t *node_task = tr_node_task_create(execution, activation, sizeof(sender_t));
  if (!node_task) return;
  node_task->work.run = send_pieces;
  sender_t *sender = node_task->call.scratch;
  *sender = (sender_t){.node_task = node_task, .first_unacked = START_MESSAGE};
  tr_tensor_move(value, &sender->value);
  if (!tr_deferred_of(&sender->value)) tr_save_hold(device_of(sender), &sender->value);
  await_ack(sender, announce(sender));
}

// ---- The receiver ----

typedef struct {
  tr_deferred_t deferred;
  tr_rendezvous_t *rendezvous;  // It outlives the tensor, which never leaves its step.
  tr_recv_t recv;
  atomic_bool is_being_read;  // Whoever sets this may use `recv`, `piece`, `taken_count` and `position`.
  tr_tensor_t piece;
  int64_t taken_count;  // Of the piece's elements.
  int64_t position;

  tr_mutex_t mutex;  // Guards `has_arrived` and `status`.
  tr_condition_t arrived;
  bool has_arrived;
  tr_status_t status;
} receiver_t;

static void on_message(tr_recv_t *recv, tr_status_t status) {
  receiver_t *receiver = TR_CONTAINER_OF(recv, receiver_t, recv);
  tr_lock(&receiver->mutex);
  receiver->status = status;
  receiver->has_arrived = true;
  tr_signal(&receiver->arrived);
  tr_unlock(&receiver->mutex);
}

// The wait ends if the step fails, because that aborts the rendezvous.
static tr_status_t receive_next(receiver_t *receiver) {
  tr_tensor_release(&receiver->piece);
  receiver->taken_count = 0;
  receiver->recv.key.iteration++;
  receiver->has_arrived = false;
  tr_rendezvous_recv(receiver->rendezvous, &receiver->recv);
  tr_hand_over_deferred();
  tr_lock(&receiver->mutex);
  while (!receiver->has_arrived) tr_wait(&receiver->arrived, &receiver->mutex);
  tr_unlock(&receiver->mutex);
  TR_TRY(receiver->status);
  tr_tensor_move(&receiver->recv.value, &receiver->piece);
  return TR_OK;
}

static tr_status_t copy_pieces(receiver_t *receiver, tr_deferred_read_t *read) {
  TR_REQUIRE(read->first == receiver->position, "a tensor that comes in pieces can be read only once");
  if (receiver->recv.key.iteration == SHAPE_MESSAGE) TR_TRY(receive_next(receiver));
  const tr_tensor_t *target = read->target, *piece = &receiver->piece;
  for (int64_t done = 0; done < target->count;) {
    if (!tr_tensor_is_set(piece)) TR_TRY(receive_next(receiver));
    TR_REQUIRE(piece->dtype == target->dtype, "a piece has another dtype than its tensor");
    int64_t count = TR_MIN(target->count - done, piece->count - receiver->taken_count);
    read->has_written = true;
    memcpy(tr_tensor_element(target, done), tr_tensor_element(piece, receiver->taken_count),
           (size_t)count * tr_dtype_size(target->dtype));
    done += count;
    receiver->taken_count += count;
    receiver->position += count;
    if (receiver->taken_count == piece->count) tr_tensor_release(&receiver->piece);
  }
  return TR_OK;
}

static tr_status_t read_pieces(tr_deferred_t *deferred, tr_deferred_read_t *read) {
  receiver_t *receiver = (receiver_t *)deferred;
  TR_REQUIRE(!atomic_exchange(&receiver->is_being_read, true),
             "a tensor that comes in pieces can have only one reader");
  tr_status_t status = copy_pieces(receiver, read);
  receiver->is_being_read = false;
  return status;
}

static void deinit_receiver(tr_deferred_t *deferred) { tr_tensor_release(&((receiver_t *)deferred)->piece); }

// If all blocking streams of two tasks waited for pieces from each other's files, none would be left to read them. So
// such readers take turns. The lock's resource is never destroyed.
static tr_object_t turn_owner = {.references = 1};
static tr_group_lock_t turn = {.resource = &turn_owner, .waiters = {&turn.waiters, &turn.waiters}};

tr_status_t tr_expect_pieces(const tr_node_task_t *node_task, tr_tensor_t *message) {
  const tr_node_details_t *details = node_task->activation->node->details;
  if (message->dtype != dtype_of_shape(details->dtype_in_pieces)) return TR_OK;
  TR_AUTO_TENSOR shape = {0};
  tr_tensor_move(message, &shape);
  TR_REQUIRE(shape.count <= TR_MAX_RANK, "a tensor that comes in pieces has too many dimensions");
  receiver_t *receiver = TR_NEW(receiver_t);
  if (!receiver) return tr_out_of_memory();
  receiver->deferred = (tr_deferred_t){.read = read_pieces, .deinit = deinit_receiver, .turn = &turn};
  receiver->rendezvous = node_task->execution->run.rendezvous;
  receiver->recv = (tr_recv_t){.key = key_of(node_task, SHAPE_MESSAGE), .route = details->route, .done = on_message};
  return tr_deferred_wrap(&receiver->deferred, details->dtype_in_pieces,
                          (tr_shape_t){(int)shape.count, tr_tensor_data(&shape)}, message);
}
