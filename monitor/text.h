// Sanitizes text that comes from users and peers, so that it is safe to show.
#pragma once

#include <jansson.h>

#include "base/buf.h"

// Replaces each byte that is not part of valid UTF-8 with '?'.
void tr_utf8_sanitize(char *text, size_t size);

// Appends `text` with its control characters escaped as "\n", "\x1b" and so on. The result can neither break a line nor
// send commands to a terminal.
void tr_buf_append_escaped(tr_buf_t *buf, tr_str_t text);

// Returns a JSON string with invalid UTF-8 replaced by '?', or NULL if there is no memory. A NULL `text` counts as
// empty.
json_t *tr_json_string(const char *text);

// Appends `value` and consumes it. Jansson returns NULL when it has no memory, so a NULL `value` makes the buffer fail.
void tr_buf_append_json(tr_buf_t *buf, json_t *value);

// Replaces invalid UTF-8 in all strings of a protobuf-c message, in place. A client's protobuf library would refuse the
// whole message because of a single invalid string.
void tr_message_sanitize(void *message);
