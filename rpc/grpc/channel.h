// A channel on which a client makes blocking calls to one server. Thread-safe.
#pragma once

#include "base/clock.h"
#include "base/rope.h"
#include "proto/message.h"
#include "rpc/grpc/dialer.h"

typedef struct tr_channel tr_channel_t;

// A server that freezes or is cut off never closes the connection, so without this limit a call would wait for ever.
#define TR_SERVER_SILENCE_TIMEOUT (21 * TR_SECOND)

// The channel connects at its first call. A call fails with UNAVAILABLE once the server has shown no life for
// `silence_timeout`.
tr_status_t tr_channel_dial(const tr_dialer_t *dialer, const char *address, int64_t silence_timeout,
                            tr_channel_t **out_channel);
static inline tr_status_t tr_channel_create(const char *address, tr_channel_t **out_channel) {
  return tr_channel_dial(&(tr_dialer_t){0}, address, TR_SERVER_SILENCE_TIMEOUT, out_channel);
}
void tr_channel_destroy(tr_channel_t *channel);

// Makes a unary call. `method` is a path, such as "/tensorflow.MasterService/RunStep", and `deadline` is monotonic or
// TR_NEVER. Stores a pointer to the response, which lives in `arena`, through `out_response`. Fails at once with
// UNAVAILABLE if nothing listens at the address.
tr_status_t tr_channel_call(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                            const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response);

// Calls a method that streams its responses. `receive` borrows each response, and can end the call by failing.
tr_status_t tr_channel_stream(tr_channel_t *channel, const char *method, const void *request_message, int64_t deadline,
                              const ProtobufCMessageDescriptor *response_type,
                              tr_status_t (*receive)(void *context, void *response), void *context);

// Makes a unary call with an encoded request, so that the elements of tensors need not be copied. Consumes the rope. If
// the call succeeds, `read` gets the encoded response and its status is returned.
tr_status_t tr_channel_call_encoded(tr_channel_t *channel, const char *method, tr_rope_t *request, int64_t deadline,
                                    tr_status_t (*read)(void *context, tr_reader_t response), void *context);

// Fails with RESOURCE_EXHAUSTED if protobuf could not read a request of this size.
tr_status_t tr_check_request_size(size_t size);
