#include "rpc/grpc/channel.h"

#include <stdio.h>

#include "base/alloc.h"
#include "rpc/grpc/call_ops.h"
#include "rpc/grpc/dial.h"
#include "rpc/grpc/unary.h"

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
  tr_exchange_t exchange;

  grpc_call *ping;  // NULL unless one is under way.
  tr_exchange_t ping_exchange;
  int64_t beat_time;
  tr_traffic_t traffic;
  int silent_beats;
} call_t;

static grpc_call *create_call(const call_t *call, const char *method, int64_t deadline) {
  grpc_slice path = grpc_slice_from_copied_string(method);
  grpc_call *created = grpc_channel_create_call(call->channel->dial.channel, NULL, GRPC_PROPAGATE_DEFAULTS, call->queue,
                                                path, NULL, tr_grpc_deadline(deadline), NULL);
  grpc_slice_unref(path);
  return created;
}

static bool await(const call_t *call, tr_exchange_t *exchange, int64_t deadline) {
  return grpc_completion_queue_pluck(call->queue, exchange, tr_grpc_deadline(deadline), NULL).type == GRPC_OP_COMPLETE;
}

static void beat_later(call_t *call) {
  const tr_channel_t *channel = call->channel;
  call->beat_time = channel->dial.is_in_process ? TR_NEVER : tr_now() + channel->silence_timeout / TR_BEATS_PER_TIMEOUT;
}

// A call whose request is stuck in the socket ends only with the socket.
static void beat(call_t *call) {
  tr_socket_t socket = tr_dial_socket(&call->channel->dial);
  tr_traffic_update(&call->traffic, socket);
  if (tr_traffic_shows_life(&call->traffic)) call->silent_beats = 0;
  if (call->silent_beats++ >= TR_BEATS_PER_TIMEOUT) {
    char reason[64];
    snprintf(reason, sizeof reason, TR_SILENCE_FORMAT, (double)call->channel->silence_timeout / TR_SECOND);
    grpc_call_cancel_with_status(call->call, GRPC_STATUS_UNAVAILABLE, reason, NULL);
    tr_socket_shut_down(socket);
  }
  beat_later(call);
}

static void end_ping(call_t *call) {
  if (tr_is_answer((tr_code_t)call->ping_exchange.code)) call->silent_beats = 0;
  tr_exchange_deinit(&call->ping_exchange);
  grpc_call_unref(call->ping);
  call->ping = NULL;
}

// A ping cannot be answered while a long response is arriving. It is cancelled then, so that the server hears from
// this side at every beat.
static void ping(call_t *call) {
  if (call->ping && await(call, &call->ping_exchange, tr_now())) end_ping(call);
  if (call->ping) {
    grpc_call_cancel(call->ping, NULL);
    return;
  }
  call->ping_exchange = (tr_exchange_t){.request = grpc_raw_byte_buffer_create(NULL, 0)};
  call->ping = create_call(call, TR_PING_PATH, TR_NEVER);
  tr_exchange_start(&call->ping_exchange, call->ping, TR_SEND_HEADERS, TR_RECEIVE_STATUS, &call->ping_exchange);
}

static void perform(call_t *call, tr_exchange_op_t first, tr_exchange_op_t last) {
  tr_exchange_start(&call->exchange, call->call, first, last, &call->exchange);
  while (!await(call, &call->exchange, call->beat_time)) {
    ping(call);
    beat(call);
  }
}

static void deinit_call(call_t *call) {
  if (!call->call) return;
  if (call->ping) {
    grpc_call_cancel(call->ping, NULL);
    while (!await(call, &call->ping_exchange, call->beat_time)) beat(call);
    end_ping(call);
  }
  tr_exchange_deinit(&call->exchange);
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
  if (!(call->exchange.request = tr_grpc_message(request))) return tr_out_of_memory();
  call->channel = channel;
  call->queue = grpc_completion_queue_create_for_pluck(NULL);
  call->call = create_call(call, method, deadline);
  beat_later(call);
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
  return tr_status_of_grpc(call->exchange.code, &call->exchange.details);
}

tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(complete(&call, channel, method, &request, deadline));
  return unpack(call.exchange.response, response_type, arena, out_response);
}

tr_status_t tr_channel_exchange(tr_channel_t *channel, const char *method, tr_rope_t *request, int64_t deadline,
                                tr_status_t (*read)(void *context, tr_reader_t response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  TR_TRY(complete(&call, channel, method, request, deadline));
  TR_AUTO_BUF pieces = {0};
  tr_reader_t response;
  TR_TRY(tr_grpc_reader(call.exchange.response, &pieces, &response));
  return read(context, response);
}

tr_status_t tr_channel_stream(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                              const ProtobufCMessageDescriptor *response_type,
                              tr_status_t (*receive)(void *context, void *response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(init_call(&call, channel, method, &request, deadline));
  for (perform(&call, TR_SEND_HEADERS, TR_RECEIVE_RESPONSE); call.exchange.response;
       perform(&call, TR_RECEIVE_RESPONSE, TR_RECEIVE_RESPONSE)) {
    TR_AUTO_ARENA arena = {0};
    void *response = NULL;
    TR_TRY(unpack(call.exchange.response, response_type, &arena, &response));
    TR_TRY(receive(context, response));
    grpc_byte_buffer_destroy(call.exchange.response);
    call.exchange.response = NULL;
  }
  perform(&call, TR_RECEIVE_STATUS, TR_RECEIVE_STATUS);
  return tr_status_of_grpc(call.exchange.code, &call.exchange.details);
}
