// Messages as JSON, for scripts and for the status page.
#pragma once

#include "base/buf.h"

// Appends any protobuf-c message as one line, in a form that protobuf's own JSON parsers accept. Fields have their
// names from the .proto and are there even if they are zero or empty, but for absent messages and members of a oneof.
// Enums are names. Integers are numbers, but a fixed64, which is an id, is a string. So are "NaN" and "Infinity".
void tr_message_to_json(const void *message, tr_buf_t *out_text);
