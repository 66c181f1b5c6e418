#include "rpc/channel.h"

#include "base/alloc.h"
#include "rpc/grpc.h"

struct tr_channel {
  grpc_channel *channel;
};

tr_status_t tr_channel_create_with_tls(const char *address, const tr_tls_t *tls, tr_channel_t **out_channel) {
  tr_channel_t *channel = *out_channel = TR_NEW(tr_channel_t);
  if (!channel) return tr_out_of_memory();
  tr_grpc_init();
  channel->channel = tr_grpc_connect(address, tls);
  return TR_OK;
}

void tr_channel_destroy(tr_channel_t *channel) {
  if (!channel) return;
  grpc_channel_destroy(channel->channel);
  grpc_shutdown();
  tr_free(channel);
}

static tr_status_t exchange(tr_channel_t *channel, const char *method, grpc_byte_buffer *request, int64_t deadline,
                            grpc_byte_buffer **out_response) {
  grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_slice path = grpc_slice_from_copied_string(method);
  grpc_call *call = grpc_channel_create_call(channel->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue, path, NULL,
                                             tr_grpc_deadline(deadline), NULL);
  grpc_metadata_array headers = {0};
  grpc_metadata_array trailers = {0};
  grpc_status_code code;
  grpc_slice details;
  const grpc_op ops[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = request},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata.recv_initial_metadata = &headers},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = out_response},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT, .data.recv_status_on_client = {&trailers, &code, &details, NULL}},
  };
  tr_grpc_start_batch(call, ops, TR_COUNT_OF(ops), call);
  grpc_completion_queue_pluck(queue, call, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  tr_status_t status = tr_status_of_grpc(code, &details);
  grpc_slice_unref(details);
  grpc_slice_unref(path);
  grpc_metadata_array_destroy(&headers);
  grpc_metadata_array_destroy(&trailers);
  grpc_call_unref(call);
  grpc_completion_queue_destroy(queue);
  return status;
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

tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response) {
  size_t size = protobuf_c_message_get_packed_size(request_message);
  if (size > INT32_MAX)
    return tr_error(TR_RESOURCE_EXHAUSTED, "a request of %zu bytes is over protobuf's limit of %d", size, INT32_MAX);
  tr_rope_t rope = {0};
  tr_message_pack(request_message, &rope.own);
  grpc_byte_buffer *request = tr_grpc_message(&rope);
  if (!request) return tr_out_of_memory();
  grpc_byte_buffer *response = NULL;
  tr_status_t status = exchange(channel, method, request, deadline, &response);
  if (!status) status = unpack(response, response_type, arena, out_response);
  grpc_byte_buffer_destroy(request);
  grpc_byte_buffer_destroy(response);
  return status;
}
