// What a file system implements. The functions of files.h pick one by the path, and have admitted the path before they
// call it. Their contracts apply here too. Private to this folder.
#pragma once

#include "io/files/files.h"

typedef struct {
  tr_status_t (*stat)(const tr_files_t *files, const tr_path_t *path, tr_file_info_t *out_info);
  tr_status_t (*is_folder)(const tr_files_t *files, const tr_path_t *path, bool *out_is_folder);
  // The names may be in any order.
  tr_status_t (*list)(const tr_files_t *files, const tr_path_t *folder, const char *name_start, tr_buf_t *out_names);
  // The pattern has not been admitted.
  tr_status_t (*match)(const tr_files_t *files, const tr_path_t *pattern, bool wants_regular, tr_buf_t *out_paths);
  tr_status_t (*real_folder)(const tr_path_t *folder, bool makes_it, tr_path_t *out_real);
  void (*remove)(const tr_files_t *files, const tr_path_t *path);

  tr_status_t (*open)(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file);
  tr_status_t (*read)(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                      size_t *out_size);
  void (*close)(tr_file_t *file);

  tr_status_t (*write_all)(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes);
  tr_status_t (*create_temp)(const tr_files_t *files, tr_temp_file_t *temp);  // Only `path` is set.
  tr_status_t (*append_to_temp)(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes);
  tr_status_t (*finish_temp)(const tr_files_t *files, tr_temp_file_t *temp);
  tr_status_t (*publish_temp)(const tr_files_t *files, tr_temp_file_t *temp, bool may_replace);
  void (*deinit_temp)(tr_temp_file_t *temp);
  // NULL if unfinished files are not uploads.
  tr_status_t (*abort_uploads)(const tr_files_t *files, const tr_path_t *folder, const char *name_start);
} tr_file_system_t;

extern const tr_file_system_t tr_local_file_system;
extern const tr_file_system_t tr_s3_file_system;
