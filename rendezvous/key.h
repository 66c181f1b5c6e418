// TensorFlow's rendezvous keys, which are text: "SEND_DEVICE;INCARNATION;RECV_DEVICE;TENSOR_NAME;FRAME:ITERATION".
// The part before the frame is the edge's name, and a hash of that name is the edge's number in a tr_key_t.
#pragma once

#include <inttypes.h>

#include "base/buf.h"
#include "graph/node.h"
#include "rendezvous/rendezvous.h"

// What a _Send or _Recv node's attrs say about its edge.
typedef struct {
  tr_str_t send_device;
  uint64_t incarnation;  // Of the sender's device.
  tr_str_t recv_device;
  tr_str_t tensor_name;
} tr_named_edge_t;

// The result borrows from the node.
tr_named_edge_t tr_named_edge_of(const tr_node_t *node);

// An edge's name, for printf.
#define TR_EDGE_NAME_FORMAT "%.*s;%016" PRIx64 ";%.*s;%.*s"
#define TR_EDGE_NAME_ARGS(edge) \
  TR_STR_ARGS((edge).send_device), (edge).incarnation, TR_STR_ARGS((edge).recv_device), TR_STR_ARGS((edge).tensor_name)

// Appends the edge's name, which a zero byte follows.
void tr_edge_name_write(const tr_named_edge_t *edge, tr_buf_t *text);

// Appends a whole key, which a zero byte follows.
void tr_key_write(tr_str_t edge_name, tr_key_t key, tr_buf_t *text);

// Hashes an edge's name. The result lies above the numbers that a Tryst master gives to edges, and below those of acks.
uint64_t tr_edge_number(tr_str_t edge_name);

// Fails with INVALID_ARGUMENT if `text` is not a key.
tr_status_t tr_key_parse(const char *text, tr_key_t *out_key, uint64_t *out_incarnation);
