// Blocking calls, for clients. Thread-safe.
#pragma once

#include "base/clock.h"
#include "base/rope.h"
#include "proto/message.h"
#include "rpc/grpc/dialer.h"

typedef struct tr_channel tr_channel_t;

// A server that freezes or is cut off never closes the connection, and a call would wait for it without end.
#define TR_SERVER_SILENCE_TIMEOUT (21 * TR_SECOND)

// Connects at the first call. A call fails with UNAVAILABLE once the server has shown no life for `silence_timeout`.
tr_status_t tr_channel_dial(const tr_dialer_t *dialer, const char *address, int64_t silence_timeout,
                            tr_channel_t **out_channel);
static inline tr_status_t tr_channel_create(const char *address, tr_channel_t **out_channel) {
  return tr_channel_dial(&(tr_dialer_t){0}, address, TR_SERVER_SILENCE_TIMEOUT, out_channel);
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
