// A parser for protobuf's text format, which protobuf-c lacks.
#pragma once

#include "proto/message.h"

// Does what tr_message_unpack does, for a message in text format. The message of an error starts with its line and
// column.
//
// An unknown field is an error, with one exception. A message type that is declared without any fields stands for a
// part of the protocol that Tryst does not read. Its contents are checked for syntax only, and then dropped.
tr_status_t tr_message_parse_text(const ProtobufCMessageDescriptor *descriptor, tr_str_t text, tr_arena_t *arena,
                                  void *out_message);
