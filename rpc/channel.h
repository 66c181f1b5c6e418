// Blocking calls, for clients. Thread-safe.
#pragma once

#include "base/rope.h"
#include "proto/message.h"
#include "rpc/tls.h"

typedef struct tr_channel tr_channel_t;

// Connects at the first call, in plaintext if `tls` is NULL.
tr_status_t tr_channel_create_with_tls(const char *address, const tr_tls_t *tls, tr_channel_t **out_channel);
static inline tr_status_t tr_channel_create(const char *address, tr_channel_t **out_channel) {
  return tr_channel_create_with_tls(address, NULL, out_channel);
}
void tr_channel_destroy(tr_channel_t *channel);

// `method` is a path, such as "/tensorflow.MasterService/RunStep", and `deadline` is monotonic or TR_NEVER. Stores a
// pointer to the response, which lives in `arena`, through `out_response`. UNAVAILABLE at once if nothing listens.
tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response);

// The same for a method that streams its responses. `receive` borrows each one, and ends the call by failing.
tr_status_t tr_channel_stream(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                              const ProtobufCMessageDescriptor *response_type,
                              tr_status_t (*receive)(void *context, void *response), void *context);

// As tr_channel_call, for messages with tensors, whose elements need not be copied. Consumes the rope. `read` gets the
// response, if there is one, and gives the result.
tr_status_t tr_channel_exchange(tr_channel_t *channel, const char *method, tr_rope_t *request, int64_t deadline,
                                tr_status_t (*read)(void *context, tr_reader_t response), void *context);

// RESOURCE_EXHAUSTED for a size that protobuf cannot read.
tr_status_t tr_check_request_size(size_t size);
