#include "base/alloc.h"
#include "base/clock.h"
#include "monitor/text.h"
#include "rpc/grpc/incoming.h"

// MAX_STATUS_SIZE is TensorFlow's limit. Percent-encoded, a message must also fit into the 8 KiB that clients allow for
// trailers.
enum { MAX_STATUS_SIZE = 3072, MAX_ENCODED_STATUS_SIZE = 7000 };

typedef struct {
  tr_object_t object;  // The operations for `closed` and `answered` each hold a reference.
  tr_request_t request;
  tr_event_loop_t *loop;
  grpc_call *call;
  tr_open_call_t open;
  grpc_byte_buffer *payload;
  grpc_byte_buffer *response;
  tr_buf_t pieces;
  tr_event_t closed;
  tr_event_t answered;
  int was_cancelled;

  tr_timers_t *timers;  // NULL unless the deadline is to be explained.
  tr_timer_t timer;
  const char *awaited;
  bool has_timed_out;  // Read once the timer has been stopped.
} call_t;

static void destroy(tr_object_t *object) {
  call_t *call = (call_t *)object;
  tr_event_loop_t *loop = call->loop;
  grpc_byte_buffer_destroy(call->payload);
  grpc_byte_buffer_destroy(call->response);
  tr_open_call_end(&call->open);
  grpc_call_unref(call->call);
  tr_buf_deinit(&call->pieces);
  tr_cancel_deinit(&call->request.cancel);
  tr_free(call);
  tr_event_loop_remove_user(loop);
}

static void on_closed(tr_event_t *event, TR_UNUSED bool succeeded) {
  call_t *call = TR_CONTAINER_OF(event, call_t, closed);
  if (call->was_cancelled) {
    bool is_late = tr_now() >= call->request.deadline;
    tr_cancel_fire(&call->request.cancel, is_late ? tr_error(TR_DEADLINE_EXCEEDED, "the client's deadline has passed")
                                                  : tr_error(TR_CANCELLED, "the client has cancelled the call"));
  }
  tr_release(&call->object);
}

static void on_answered(tr_event_t *event, TR_UNUSED bool succeeded) {
  tr_release(&TR_CONTAINER_OF(event, call_t, answered)->object);
}

void tr_incoming_refuse(const tr_incoming_t *incoming, tr_status_t status) {
  grpc_call_cancel_with_status(incoming->call, (grpc_status_code)tr_status_code(status), tr_status_message(status),
                               NULL);
  grpc_call_unref(incoming->call);
  grpc_byte_buffer_destroy(incoming->payload);
  tr_status_free(status);
}

tr_request_t *tr_request_accept(const tr_incoming_t *incoming) {
  static const tr_class_t type = {"call", destroy};
  call_t *call = TR_NEW(call_t);
  tr_status_t status =
      call ? tr_grpc_reader(incoming->payload, &call->pieces, &call->request.body) : tr_out_of_memory();
  if (status) {
    if (call) tr_buf_deinit(&call->pieces);
    tr_free(call);
    tr_incoming_refuse(incoming, status);
    return NULL;
  }
  tr_object_init(&call->object, &type);
  tr_retain(&call->object);
  tr_event_loop_add_user(incoming->loop);
  call->loop = incoming->loop;
  call->call = incoming->call;
  tr_open_call_begin(&call->open, incoming->accepted, call->call);
  call->payload = incoming->payload;
  call->request.deadline = tr_deadline_of_grpc(incoming->deadline);
  const grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &call->was_cancelled};
  tr_grpc_start_batch(call->call, &op, 1, tr_event_tag(&call->closed, on_closed));
  return &call->request;
}

tr_status_t tr_request_unpack(const tr_request_t *request, const ProtobufCMessageDescriptor *type, tr_arena_t *arena,
                              void *out_message) {
  return tr_message_read(type, request->body, arena, out_message);
}

tr_status_t tr_status_make_printable(tr_status_t status) {
  if (status) tr_utf8_sanitize((char *)tr_status_message(status), strlen(tr_status_message(status)));
  return status;
}

grpc_slice tr_grpc_status_details(tr_status_t status) {
  const char *message = tr_status_message(status);
  size_t size = 0;
  for (size_t encoded = 0; message[size] && size < MAX_STATUS_SIZE && encoded < MAX_ENCODED_STATUS_SIZE; size++) {
    encoded += message[size] >= ' ' && message[size] <= '~' && message[size] != '%' ? 1 : 3;
  }
  grpc_slice details = grpc_slice_from_copied_buffer(message, size);
  tr_utf8_sanitize((char *)GRPC_SLICE_START_PTR(details), size);
  return details;
}

static void answer(call_t *call, tr_status_t status, tr_rope_t *response) {
  if (!status && !(call->response = tr_grpc_message(response))) status = tr_out_of_memory();
  tr_rope_deinit(response);
  grpc_slice details = tr_grpc_status_details(status);
  const grpc_op ops[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
       .data.send_status_from_server = {.status = (grpc_status_code)tr_status_code(status),
                                        .status_details = &details}},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->response},
  };
  tr_grpc_start_batch(call->call, ops, TR_COUNT_OF(ops) - (status != TR_OK),
                      tr_event_tag(&call->answered, on_answered));
  grpc_slice_unref(details);
  tr_status_free(status);
}

enum { LEADS_PER_TIMEOUT = 10, MAX_LEAD_MILLISECONDS = 100 };

int64_t tr_answer_time(int64_t deadline) {
  int64_t remaining = TR_MAX(deadline - tr_now(), 0);
  return deadline - TR_MIN(remaining / LEADS_PER_TIMEOUT, MAX_LEAD_MILLISECONDS * TR_MILLISECOND);
}

tr_status_t tr_deadline_error(tr_str_t awaited) {
  return tr_error(TR_DEADLINE_EXCEEDED, "time ran out while waiting for %.*s", TR_STR_ARGS(awaited));
}

static void on_deadline(tr_timer_t *timer) {
  call_t *call = TR_CONTAINER_OF(timer, call_t, timer);
  call->has_timed_out = true;
  tr_retain(&call->object);  // Held until the handler answers.
  tr_retain(&call->object);  // A cancellation hook may answer before this function ends.
  answer(call, tr_deadline_error(tr_str(call->awaited)), &(tr_rope_t){0});
  tr_cancel_fire(&call->request.cancel, tr_deadline_error(tr_str(call->awaited)));
  tr_release(&call->object);
}

void tr_request_explain_deadline(tr_request_t *request, tr_timers_t *timers, const char *awaited) {
  call_t *call = TR_CONTAINER_OF(request, call_t, request);
  if (request->deadline == TR_NEVER) return;
  call->timers = timers;
  call->awaited = awaited;
  tr_timer_start(timers, &call->timer, tr_answer_time(request->deadline), on_deadline);
}

void tr_request_respond(tr_request_t *request, tr_status_t status, tr_rope_t *response) {
  call_t *call = TR_CONTAINER_OF(request, call_t, request);
  if (call->timers) tr_timer_stop(call->timers, &call->timer);
  if (call->has_timed_out) {
    tr_rope_deinit(response);
    tr_status_free(status);
    tr_release(&call->object);
  } else {
    answer(call, status, response);
  }
}

void tr_request_reply(tr_request_t *request, tr_status_t status, const void *response_message) {
  tr_rope_t response = {0};
  if (!status && response_message) tr_message_pack(response_message, &response.own);
  tr_request_respond(request, status, &response);
}
