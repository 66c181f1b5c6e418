#include "rpc/channel.h"

#include "base/alloc.h"
#include "rpc/grpc.h"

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
  grpc_byte_buffer *request;
  grpc_byte_buffer *response;
  grpc_metadata_array headers;
  grpc_metadata_array trailers;
  grpc_status_code code;
  grpc_slice details;
} call_t;

static void deinit_call(call_t *call) {
  if (!call->call) return;
  grpc_byte_buffer_destroy(call->request);
  grpc_byte_buffer_destroy(call->response);
  grpc_slice_unref(call->details);
  grpc_metadata_array_destroy(&call->headers);
  grpc_metadata_array_destroy(&call->trailers);
  grpc_call_unref(call->call);
  grpc_completion_queue_destroy(call->queue);
}

// A call is these operations, in this order.
enum { SEND_HEADERS, SEND_REQUEST, SEND_CLOSE, RECEIVE_HEADERS, RECEIVE_RESPONSE, RECEIVE_STATUS };

static void perform(call_t *call, int first, int last) {
  const grpc_op ops[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->request},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata.recv_initial_metadata = &call->headers},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->response},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {&call->trailers, &call->code, &call->details, NULL}},
  };
  tr_grpc_start_batch(call->call, ops + first, (size_t)last - (size_t)first + 1, call);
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
  if (!(call->request = tr_grpc_message(request))) return tr_out_of_memory();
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
  TR_AUTO_BUF storage = {0};
  tr_reader_t reader;
  tr_str_t bytes;
  TR_TRY(tr_grpc_reader(message, &pieces, &reader));
  TR_TRY(tr_reader_flatten(reader, &storage, &bytes));
  return tr_message_unpack(type, bytes, arena, out_message);
}

static tr_status_t complete(call_t *call, tr_channel_t *channel, const char *method, tr_rope_t *request,
                            int64_t deadline) {
  TR_TRY(init_call(call, channel, method, request, deadline));
  perform(call, SEND_HEADERS, RECEIVE_STATUS);
  return tr_status_of_grpc(call->code, &call->details);
}

tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(complete(&call, channel, method, &request, deadline));
  return unpack(call.response, response_type, arena, out_response);
}

tr_status_t tr_channel_exchange(tr_channel_t *channel, const char *method, tr_rope_t *request, int64_t deadline,
                                tr_status_t (*read)(void *context, tr_reader_t response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  TR_TRY(complete(&call, channel, method, request, deadline));
  TR_AUTO_BUF pieces = {0};
  tr_reader_t response;
  TR_TRY(tr_grpc_reader(call.response, &pieces, &response));
  return read(context, response);
}

tr_status_t tr_channel_stream(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                              const ProtobufCMessageDescriptor *response_type,
                              tr_status_t (*receive)(void *context, void *response), void *context) {
  TR_CLEANUP(deinit_call) call_t call = {0};
  tr_rope_t request = {0};
  TR_TRY(pack(request_message, &request));
  TR_TRY(init_call(&call, channel, method, &request, deadline));
  for (perform(&call, SEND_HEADERS, RECEIVE_RESPONSE); call.response;
       perform(&call, RECEIVE_RESPONSE, RECEIVE_RESPONSE)) {
    TR_AUTO_ARENA arena = {0};
    void *response = NULL;
    TR_TRY(unpack(call.response, response_type, &arena, &response));
    TR_TRY(receive(context, response));
    grpc_byte_buffer_destroy(call.response);
    call.response = NULL;
  }
  perform(&call, RECEIVE_STATUS, RECEIVE_STATUS);
  return tr_status_of_grpc(call.code, &call.details);
}
