// The parts of the local file system (file_system.h). Private to this folder.
#pragma once

#include "io/files/files.h"

enum { TR_MAX_LOCAL_TRANSFER = 8 << 20 };  // A cancel is noticed between transfers.

// Fails if `path` exists and is not a regular file.
tr_status_t tr_local_check_regular(const tr_path_t *path);

// Takes the flags of open(2). With O_CREAT, it makes the folders above the file too.
tr_status_t tr_local_open(const tr_path_t *path, int flags, tr_file_t *out_file);
void tr_local_close(tr_file_t *file);

tr_status_t tr_local_make_folders_above(tr_path_t path);

// Waits until the name `path` is on the disk.
tr_status_t tr_local_sync_name(const tr_path_t *path);

tr_status_t tr_local_match(const tr_files_t *files, const tr_path_t *pattern, bool wants_regular, tr_buf_t *out_paths);

tr_status_t tr_local_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes);
tr_status_t tr_local_create_temp(const tr_files_t *files, tr_temp_file_t *temp);
tr_status_t tr_local_append_to_temp(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes);
tr_status_t tr_local_finish_temp(const tr_files_t *files, tr_temp_file_t *temp);
tr_status_t tr_local_publish_temp(const tr_files_t *files, tr_temp_file_t *temp, bool may_replace);
void tr_local_deinit_temp(tr_temp_file_t *temp);
