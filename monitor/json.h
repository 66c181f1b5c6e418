// Writes protobuf messages as JSON, for scripts and for the status page.
#pragma once

#include "base/buf.h"

// Appends any protobuf-c message as one line, in a form that protobuf's own JSON parsers accept. Fields have the names
// that the .proto file gives them. A field is written even if it is zero or empty, unless it is an absent message or an
// unset member of a oneof. Enums are written as names. Integers are written as numbers, except that a fixed64, which is
// always an id, is a string. "NaN" and "Infinity" are strings too.
void tr_message_to_json(const void *message, tr_buf_t *out_text);
