#include "base/alloc.h"
#include "rpc/grpc/async_client.h"
#include "rpc/grpc/call_ops.h"
#include "rpc/grpc/channel.h"

typedef struct {
  tr_outgoing_t outgoing;
  tr_async_client_t *client;
  tr_unary_t *unary;
  tr_event_t ended;
  tr_watch_t watch;
  tr_call_ops_t ops;
} call_t;

tr_status_t tr_unary_blame(const tr_unary_t *call, tr_status_t status) {
  if (!call->task) return status;
  status = tr_status_blame(status, (tr_origin_t){.task = call->task});
  return tr_status_append(
      status, "\nAdditional GRPC error information from remote target %s while calling %s:\nits address is %s",
      call->task, call->method, call->address);
}

tr_status_t tr_unary_blame_once(const tr_unary_t *call, tr_status_t status) {
  return strstr(tr_status_message(status), "GRPC error information") ? status : tr_unary_blame(call, status);
}

static tr_status_t outcome(const call_t *call) {
  const tr_unary_t *unary = call->unary;
  if (call->ops.code == GRPC_STATUS_CANCELLED && unary->cancel) TR_TRY(tr_cancel_reason(unary->cancel));
  if (tr_is_answer((tr_code_t)call->ops.code))
    TR_TRY(tr_unary_blame(unary, tr_dial_check_owner(&call->outgoing.connection->dial)));
  // This is how gRPC sometimes reports a connection that has closed.
  bool is_cut_off =
      call->ops.code == GRPC_STATUS_UNKNOWN && tr_str_is(tr_str_of_slice(&call->ops.details), "Stream removed");
  return tr_unary_blame(unary,
                        tr_status_of_grpc(is_cut_off ? GRPC_STATUS_UNAVAILABLE : call->ops.code, &call->ops.details));
}

static void on_end(tr_event_t *event, TR_UNUSED bool succeeded) {
  call_t *call = TR_CONTAINER_OF(event, call_t, ended);
  tr_event_loop_t *loop = call->client->loop;
  if (call->unary->cancel) tr_cancel_unwatch(call->unary->cancel, &call->watch);
  TR_AUTO_BUF pieces = {0};
  tr_reader_t response;
  tr_status_t status = outcome(call);
  tr_status_keep_first(&status, tr_grpc_reader(call->ops.response, &pieces, &response));
  tr_async_client_end(call->client, &call->outgoing, tr_status_code(status), response.remaining);
  call->unary->done(call->unary, status, response);
  grpc_call_unref(call->outgoing.call);
  tr_call_ops_deinit(&call->ops);
  tr_free(call);
  tr_event_loop_remove_user(loop);
}

static void on_cancel(tr_watch_t *watch) {
  grpc_call_cancel(TR_CONTAINER_OF(watch, call_t, watch)->outgoing.call, NULL);
}

static tr_status_t start(call_t *call, tr_rope_t *request) {
  const tr_unary_t *unary = call->unary;
  size_t size = tr_rope_size(request);
  TR_TRY(tr_check_request_size(size));
  if (unary->cancel) TR_TRY(tr_cancel_reason(unary->cancel));
  if (!(call->ops.request = tr_grpc_message(request))) return tr_out_of_memory();
  bool wants_ping;
  TR_TRY(tr_async_client_begin(call->client, unary, size, &call->outgoing, &wants_ping));
  if (wants_ping) tr_unary_notify(call->client, unary->address, TR_PING_PATH, NULL);
  if (unary->cancel && !tr_cancel_watch(unary->cancel, &call->watch, on_cancel)) on_cancel(&call->watch);
  tr_call_ops_start(&call->ops, call->outgoing.call, TR_SEND_HEADERS, TR_RECEIVE_STATUS,
                    tr_event_tag(&call->ended, on_end));
  return TR_OK;
}

void tr_unary_start(tr_async_client_t *client, tr_unary_t *call, tr_rope_t *request) {
  call_t *state = tr_alloc(sizeof *state);
  if (state) *state = (call_t){.client = client, .unary = call};
  tr_status_t status = state ? start(state, request) : tr_out_of_memory();
  if (!status) return;
  tr_rope_deinit(request);
  if (state) grpc_byte_buffer_destroy(state->ops.request);
  tr_free(state);
  call->done(call, status, (tr_reader_t){.current = {"", 0}});
}

void tr_unary_start_message(tr_async_client_t *client, tr_unary_t *call, const void *request_message) {
  tr_rope_t request = {0};
  if (request_message) tr_message_pack(request_message, &request.own);
  tr_unary_start(client, call, &request);
}

static void forget(tr_unary_t *call, tr_status_t status, TR_UNUSED tr_reader_t response) {
  tr_status_free(status);
  tr_free(call);
}

// Without a task's name, a call needs its address only while it starts.
void tr_unary_notify(tr_async_client_t *client, const char *address, const char *method, const void *request_message) {
  tr_unary_t *call = tr_alloc(sizeof *call);
  if (!call) return;
  *call = (tr_unary_t){.address = address, .method = method, .done = forget};
  tr_unary_start_message(client, call, request_message);
}
