// Protobuf's text format, which protobuf-c lacks.
#pragma once

#include "proto/message.h"

// As tr_message_unpack, for text. An error starts with its line and column.
//
// An unknown field is an error. But a message that is declared without fields stands for a part of the protocol that
// Tryst does not read: whatever it holds is checked for syntax only, and dropped.
tr_status_t tr_message_parse_text(const ProtobufCMessageDescriptor *descriptor, tr_str_t text, tr_arena_t *arena,
                                  void *out_message);
