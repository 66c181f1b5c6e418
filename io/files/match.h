// Matches shell patterns against the files that a task may use.
#pragma once

#include "io/files/files.h"

// Appends each allowed path that matches `pattern`, followed by a zero byte, in no particular order. Outside the
// allowed folders, a wildcard matches only the folders that lead to an allowed folder.
tr_status_t tr_files_match(const tr_files_t *files, const tr_path_t *pattern, tr_buf_t *out_paths);

// Does the same, but leaves out folders and all else that is no regular file.
tr_status_t tr_files_match_regular(const tr_files_t *files, const tr_path_t *pattern, tr_buf_t *out_paths);

// Makes a sorted vector of the paths that tr_files_match has appended. Release it whatever the result.
tr_status_t tr_paths_sort(const tr_files_t *files, tr_str_t paths, tr_tensor_t *out_vector);
