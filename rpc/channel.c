#include "rpc/channel.h"

#include "base/alloc.h"
#include "rpc/exchange.h"

// A server that freezes or is cut off never closes the connection, and a call would wait for it without end.
#define SILENCE_TIMEOUT (21 * TR_SECOND)

struct tr_channel {
  grpc_channel *channel;
};

tr_status_t tr_channel_create_with_tls(const char *address, const tr_tls_t *tls, tr_channel_t **out_channel) {
  tr_channel_t *channel = *out_channel = TR_NEW(tr_channel_t);
  if (!channel) return tr_out_of_memory();
  tr_grpc_init();
  channel->channel = tr_grpc_connect(address, tls, SILENCE_TIMEOUT);
  return TR_OK;
}

void tr_channel_destroy(tr_channel_t *channel) {
  if (!channel) return;
  grpc_channel_destroy(channel->channel);
  grpc_shutdown();
  tr_free(channel);
}

// Start from a zeroed one.
typedef struct {
  grpc_completion_queue *queue;
  grpc_call *call;
  tr_exchange_t exchange;
} call_t;

static void deinit_call(call_t *call) {
  if (!call->call) return;
  tr_exchange_deinit(&call->exchange);
  grpc_call_unref(call->call);
  grpc_completion_queue_destroy(call->queue);
}

static void perform(call_t *call, tr_exchange_op_t first, tr_exchange_op_t last) {
  tr_exchange_start(&call->exchange, call->call, first, last, call);
  grpc_completion_queue_pluck(call->queue, call, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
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
  call->queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_slice path = grpc_slice_from_copied_string(method);
  call->call = grpc_channel_create_call(channel->channel, NULL, GRPC_PROPAGATE_DEFAULTS, call->queue, path, NULL,
                                        tr_grpc_deadline(deadline), NULL);
  grpc_slice_unref(path);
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
