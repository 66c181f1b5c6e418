// Makes text from users and peers fit to be shown.
#pragma once

#include <jansson.h>

#include "base/buf.h"

// Turns each byte that is not part of valid UTF-8 into '?'.
void tr_utf8_mend(char *text, size_t size);

// Appends text that can neither break a line nor command a terminal: control characters become "\n", "\x1b" and so on.
void tr_buf_append_escaped(tr_buf_t *buf, tr_str_t text);

// A JSON string, mended if need be; a NULL text is empty. NULL if there is no memory.
json_t *tr_json_string(const char *text);

// Consumes `value`. NULL, which Jansson gives when it has no memory, fails the buffer.
void tr_buf_append_json(tr_buf_t *buf, json_t *value);

// Mends all strings of a protobuf-c message in place, since a client's protobuf would refuse it for a single bad one.
void tr_message_mend(void *message);
