#include "rpc/grpc/channel.h"

#include <stdio.h>

#include "base/alloc.h"
#include "rpc/grpc/async_client.h"
#include "rpc/grpc/call_ops.h"
#include "rpc/grpc/dial.h"
#include "rpc/grpc/interrupt.h"

struct tr_channel {
  tr_dial_t dial;
  int64_t silence_timeout;
};

tr_status_t tr_channel_dial(const tr_dialer_t *dialer, const char *address, int64_t silence_timeout,
                            tr_channel_t **out_channel) {
  tr_channel_t *channel = *out_channel = TR_NEW(tr_channel_t);
  if (!channel) return tr_out_of_memory();
  tr_grpc_init();
  *channel = (tr_channel_t){tr_dial_open(dialer, address), silence_timeout};
  return TR_OK;
}

void tr_channel_destroy(tr_channel_t *channel) {
  if (!channel) return;
  tr_dial_close(&channel->dial);
  grpc_shutdown();
  tr_free(channel);
}

// Start from a zeroed one. The thread that waits for the call also watches the server.
typedef struct {
  const tr_channel_t *channel;
  grpc_completion_queue *queue;
  grpc_call *call;
  tr_call_ops_t ops;

  grpc_call *ping;  // NULL unless one is under way.
  tr_call_ops_t ping_ops;
  int64_t check_time;
  tr_traffic_t traffic;
  int silent_checks;
  int interrupt_count;  // How many checks have found the thread interrupted.
} call_t;

static grpc_call *create_call(const call_t *call, const char *method, int64_t deadline) {
  grpc_slice path = grpc_slice_from_copied_string(method);
  grpc_call *created = grpc_channel_create_call(call->channel->dial.channel, NULL, GRPC_PROPAGATE_DEFAULTS, call->queue,
                                                path, NULL, tr_grpc_deadline(deadline), NULL);
  grpc_slice_unref(path);
  return created;
}

static bool await(const call_t *call, tr_call_ops_t *ops, int64_t deadline) {
  return grpc_completion_queue_pluck(call->queue, ops, tr_grpc_deadline(deadline), NULL).type == GRPC_OP_COMPLETE;
}

static void schedule_check(call_t *call) {
  const tr_channel_t *channel = call->channel;
  call->check_time =
      channel->dial.is_in_process ? TR_NEVER : tr_now() + channel->silence_timeout / TR_CHECKS_PER_TIMEOUT;
}

// Fails the call if the server has been silent for too long. A call whose request is stuck in the socket ends only when
// the socket is shut down.
static void check_liveness(call_t *call) {
  tr_socket_t socket = tr_dial_socket(&call->channel->dial);
  tr_traffic_update(&call->traffic, socket);
  if (tr_traffic_shows_life(&call->traffic)) call->silent_checks = 0;
  if (call->silent_checks++ >= TR_CHECKS_PER_TIMEOUT) {
    char reason[64];
    snprintf(reason, sizeof reason, TR_SILENCE_FORMAT, (double)call->channel->silence_timeout / TR_SECOND);
    grpc_call_cancel_with_status(call->call, GRPC_STATUS_UNAVAILABLE, reason, NULL);
    tr_socket_shut_down(socket);
  }
  schedule_check(call);
}

static void end_ping(call_t *call) {
  if (tr_is_answer((tr_code_t)call->ping_ops.code)) call->silent_checks = 0;
  tr_call_ops_deinit(&call->ping_ops);
  grpc_call_unref(call->ping);
  call->ping = NULL;
}

// A ping cannot be answered while a long response is arriving. It is cancelled then, so that the server hears from this
// side at every check.
static void ping(call_t *call) {
  if (call->ping && await(call, &call->ping_ops, tr_now())) end_ping(call);
  if (call->ping) {
    grpc_call_cancel(call->ping, NULL);
    return;
  }
  call->ping_ops = (tr_call_ops_t){.request = grpc_raw_byte_buffer_create(NULL, 0)};
  call->ping = create_call(call, TR_PING_PATH, TR_NEVER);
  tr_call_ops_start(&call->ping_ops, call->ping, TR_SEND_HEADERS, TR_RECEIVE_STATUS, &call->ping_ops);
}

// A cancelled call that has not ended after a second's checks is stuck in the socket.
static void check_interrupt(call_t *call) {
  enum { CHECKS_UNTIL_STUCK = 20 };
  if (!tr_is_interrupted()) return;
  grpc_call_cancel_with_status(call->call, GRPC_STATUS_CANCELLED, TR_INTERRUPTED_MESSAGE, NULL);
  if (++call->interrupt_count == CHECKS_UNTIL_STUCK && !call->channel->dial.is_in_process)
    tr_socket_shut_down(tr_dial_socket(&call->channel->dial));
}

// Waits for the ops, and returns false if it is time to check the server's liveness instead.
static bool await_until_check(call_t *call, tr_call_ops_t *ops) {
  do {
    check_interrupt(call);
    if (await(call, ops, TR_MIN(call->check_time, tr_interrupt_check_time()))) return true;
  } while (tr_now() < call->check_time);
  return false;
}

static void perform(call_t *call, tr_call_op_t first, tr_call_op_t last) {
  tr_call_ops_start(&call->ops, call->call, first, last, &call->ops);
  while (!await_until_check(call, &call->ops)) {
    ping(call);
    check_liveness(call);
  }
}

static void deinit_call(call_t *call) {
  if (!call->call) return;
  if (call->ping) {
    grpc_call_cancel(call->ping, NULL);
    while (!await_until_check(call, &call->ping_ops)) check_liveness(call);
    end_ping(call);
  }
  tr_call_ops_deinit(&call->ops);
  grpc_call_unref(call->call);
  grpc_completion_queue_destroy(call->queue);
}

tr_status_t tr_check_request_size(size_t size) {
  if (size <= INT32_MAX) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "a request of %zu bytes is over protobuf's limit of %d", size, INT32_MAX);
}

static tr_status_t pack(const void *message, tr_rope_t *out_rope) {
  TR_TRY(tr_check_request_size(protobuf_c_message_get_packed_size(message)));
  tr_message_pack(message, &out_rope->own);
  return TR_OK;
}

static tr_status_t init_call(call_t *call, tr_channel_t *channel, const char *method, tr_rope_t *request,
                             int64_t deadline) {
  if (!(call->ops.request = tr_grpc_message(request))) return tr_out_of_memory();
  call->channel = channel;
  call->queue = grpc_completion_queue_create_for_pluck(NULL);
  call->call = create_call(call, method, deadline);
  schedule_check(call);
  return TR_OK;
}

static tr_status_t unpack(const grpc_byte_buffer *message, const ProtobufCMessageDescriptor *type, tr_arena_t *arena,
                          void *out_message) {
  TR_AUTO_BUF pieces = {0};
  tr_reader_t reader;
  TR_TRY(tr_grpc_reader(message, &pieces, &reader));
  return tr_message_read(type, reader, arena, out_message);
}

static tr_status_t complete(call_t *call, tr_channel_t *channel, const char *method, tr_rope_t *request,
                            int64_t deadline) {
  TR_TRY(init_call(call, channel, method, request, deadline));
  perform(call, TR_SEND_HEADERS, TR_RECEIVE_STATUS);
  return tr_status_of_grpc(call->ops.code, &call->ops.details);
}

tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(complete(&call, channel, method, &request, deadline));
  return unpack(call.ops.response, response_type, arena, out_response);
}

tr_status_t tr_channel_call_encoded(tr_channel_t *channel, const char *method, tr_rope_t *request, int64_t deadline,
                                    tr_status_t (*read)(void *context, tr_reader_t response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  TR_TRY(complete(&call, channel, method, request, deadline));
  TR_AUTO_BUF pieces = {0};
  tr_reader_t response;
  TR_TRY(tr_grpc_reader(call.ops.response, &pieces, &response));
  return read(context, response);
}

tr_status_t tr_channel_stream(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                              const ProtobufCMessageDescriptor *response_type,
                              tr_status_t (*receive)(void *context, void *response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(init_call(&call, channel, method, &request, deadline));
  for (perform(&call, TR_SEND_HEADERS, TR_RECEIVE_RESPONSE); call.ops.response;
       perform(&call, TR_RECEIVE_RESPONSE, TR_RECEIVE_RESPONSE)) {
    TR_AUTO_ARENA arena = {0};
    void *response = NULL;
    TR_TRY(unpack(call.ops.response, response_type, &arena, &response));
    TR_TRY(receive(context, response));
    grpc_byte_buffer_destroy(call.ops.response);
    call.ops.response = NULL;
  }
  perform(&call, TR_RECEIVE_STATUS, TR_RECEIVE_STATUS);
  return tr_status_of_grpc(call.ops.code, &call.ops.details);
}
