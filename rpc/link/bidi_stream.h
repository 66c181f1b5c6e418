// One long-lived gRPC stream between two Tryst processes. Both sides state the link's version in their headers, and
// the one that dials adds its own address. A duplex is a counted object.
#pragma once

#include "rpc/grpc/dial.h"
#include "rpc/grpc/incoming.h"

#define TR_LINK_PATH "/tryst.v1.Link/Connect"

typedef struct tr_bidi_stream tr_bidi_stream_t;

// All run on the network thread. Only `written` can follow `closed`, which comes exactly once.
typedef struct {
  void (*opened)(tr_object_t *owner);
  void (*received)(tr_object_t *owner, tr_reader_t message);
  void (*written)(tr_object_t *owner);
  void (*closed)(tr_object_t *owner, tr_status_t status);  // Consumes `status`.
} tr_bidi_stream_handler_t;

// The duplex keeps `owner` alive. These give NULL if there is no memory. `own_address` may be NULL.
tr_bidi_stream_t *tr_bidi_stream_dial(tr_event_loop_t *loop, const char *address, const char *own_address,
                                      const tr_bidi_stream_handler_t *handler, tr_object_t *owner);
tr_bidi_stream_t *tr_bidi_stream_accept(const tr_incoming_t *incoming, const tr_bidi_stream_handler_t *handler,
                                        tr_object_t *owner);

// Checks the version of an incoming stream. The address is empty if the caller has none.
tr_status_t tr_bidi_stream_read_handshake(const tr_incoming_t *incoming, tr_str_t *out_address);

// Only once it has been accepted or has opened.
tr_socket_t tr_bidi_stream_socket(const tr_bidi_stream_t *stream);

// Consumes the rope. Only after `opened`, and one at a time.
void tr_bidi_stream_write(tr_bidi_stream_t *stream, tr_rope_t *message);

// `closed` follows, if it has not come yet.
void tr_bidi_stream_cancel(tr_bidi_stream_t *stream);
