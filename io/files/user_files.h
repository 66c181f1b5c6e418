// Reads and writes whole files for a user of the command or the library. Unlike io/files/files.h, which serves kernels,
// this accepts pipes and applies no --allow-path limit, so a path must never come from a peer. Errors name the file.
#pragma once

#include "base/buf.h"

// Appends the file's contents to `out_bytes`.
tr_status_t tr_read_whole_file(const char *path, tr_buf_t *out_bytes);

tr_status_t tr_write_whole_file(const char *path, tr_str_t bytes);

// Checks for the usual reasons why writing the file would fail, without creating or changing it.
tr_status_t tr_check_writable(const char *path);

// Ignores the case of letters. `extension` includes its dot.
bool tr_has_extension(const char *path, const char *extension);
