#pragma once

#include "base/buf.h"

// Appends the bytes that `text` stands for. Its last two digits are "-_" if it is web-safe, and else "+/". Padding is
// optional. False if it is not base64.
bool tr_base64_decode(tr_str_t text, bool is_web_safe, tr_buf_t *out);
