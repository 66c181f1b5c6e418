// The files that users bring and get. Errors name the file.
#pragma once

#include "base/buf.h"

tr_status_t tr_read_whole_file(const char *path, tr_buf_t *out_bytes);
tr_status_t tr_write_whole_file(const char *path, tr_str_t bytes);

// Foresees the usual reasons why writing would fail, and changes nothing.
tr_status_t tr_check_writable(const char *path);

// In either case of letters. `extension` includes its dot.
bool tr_has_extension(const char *path, const char *extension);
