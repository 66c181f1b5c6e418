#include "io/files/files.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/files/file_system.h"
#include "io/files/match.h"
#include "tensor/strings.h"

static const tr_file_system_t *file_system_of(const char *path) {
  return tr_path_is_in_store(path) ? &tr_s3_file_system : &tr_local_file_system;
}

tr_status_t tr_files_stat(const tr_files_t *files, const tr_path_t *path, tr_file_info_t *out_info) {
  *out_info = (tr_file_info_t){0};
  TR_TRY(tr_files_admit(files, path));
  return file_system_of(path->text)->stat(files, path, out_info);
}

tr_status_t tr_files_is_folder(const tr_files_t *files, const tr_path_t *path, bool *out_is_folder) {
  *out_is_folder = false;
  TR_TRY(tr_files_admit(files, path));
  return file_system_of(path->text)->is_folder(files, path, out_is_folder);
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

// Gives an array that points to the names in `names`, each of which ends in a zero byte, in order.
static tr_status_t sort_names(tr_str_t names, const char ***out_sorted, size_t *out_count) {
  *out_count = 0;
  for (size_t i = 0; i < names.size; i++) *out_count += names.data[i] == '\0';
  if (!(*out_sorted = tr_alloc_array(*out_count, sizeof(char *)))) return tr_out_of_memory();
  for (size_t i = 0; i < *out_count; i++) (*out_sorted)[i] = tr_str_split(&names, '\0').data;
  qsort(*out_sorted, *out_count, sizeof(char *), compare_names);
  return TR_OK;
}

tr_status_t tr_files_list(const tr_files_t *files, const tr_path_t *folder, const char *name_start,
                          tr_buf_t *out_names) {
  TR_TRY(tr_files_admit(files, folder));
  TR_AUTO_BUF names = {0};
  TR_TRY(file_system_of(folder->text)->list(files, folder, name_start, &names));
  TR_AUTO_FREE const char **sorted = NULL;
  size_t count;
  TR_TRY(sort_names(tr_buf_str(&names), &sorted, &count));
  for (size_t i = 0; i < count; i++) {  // In an object store, a file and a folder may have the same name.
    if (!i || strcmp(sorted[i], sorted[i - 1]) != 0) tr_buf_append(out_names, sorted[i], strlen(sorted[i]) + 1);
  }
  return tr_buf_status(out_names);
}

tr_status_t tr_files_match(const tr_files_t *files, const tr_path_t *pattern, tr_buf_t *out_paths) {
  return file_system_of(pattern->text)->match(files, pattern, false, out_paths);
}

tr_status_t tr_files_match_regular(const tr_files_t *files, const tr_path_t *pattern, tr_buf_t *out_paths) {
  return file_system_of(pattern->text)->match(files, pattern, true, out_paths);
}

tr_status_t tr_paths_sort(const tr_files_t *files, tr_str_t paths, tr_tensor_t *out_vector) {
  TR_AUTO_FREE const char **sorted = NULL;
  size_t count;
  TR_TRY(sort_names(paths, &sorted, &count));
  TR_TRY(tr_tensor_create(files->memory, TR_STRING, TR_SHAPE((int64_t)count), out_vector));
  for (size_t i = 0; i < count; i++) TR_TRY(tr_tensor_set_string(out_vector, (int64_t)i, tr_str(sorted[i])));
  return TR_OK;
}

tr_status_t tr_files_real_folder(const tr_files_t *files, const tr_path_t *folder, tr_path_t *out_real) {
  TR_TRY(tr_files_admit(files, folder));
  return file_system_of(folder->text)->real_folder(folder, false, out_real);
}

tr_status_t tr_files_make_folder(const tr_files_t *files, const tr_path_t *folder, tr_path_t *out_real) {
  TR_TRY(tr_files_admit(files, folder));
  return file_system_of(folder->text)->real_folder(folder, true, out_real);
}

tr_status_t tr_file_open(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  *out_file = (tr_file_t){0};
  TR_TRY(tr_files_admit(files, path));
  return file_system_of(path->text)->open(files, path, out_file);
}

void tr_file_close(tr_file_t *file) {
  if (file->path) file_system_of(file->path)->close(file);
}

tr_status_t tr_file_read_some(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size,
                              size_t *out_size) {
  return file_system_of(file->path)->read(files, file, offset, bytes, size, out_size);
}

tr_status_t tr_file_read(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes, size_t size) {
  size_t count;
  TR_TRY(tr_file_read_some(files, file, offset, bytes, size, &count));
  return count == size ? TR_OK : tr_error(TR_DATA_LOSS, "'%s' is cut short", file->path);
}

tr_status_t tr_file_read_all(const tr_files_t *files, const tr_path_t *path, tr_tensor_t *tensor, int64_t index) {
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(files, path, &file));
  char *bytes;
  TR_TRY(tr_status_annotate(tr_string_make(files->memory, tensor, index, file.size, &bytes), "'%s'", file.path));
  return tr_file_read(files, &file, 0, bytes, file.size);
}

tr_status_t tr_file_write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes) {
  TR_TRY(tr_files_admit(files, path));
  return file_system_of(path->text)->write_all(files, path, bytes);
}

tr_status_t tr_temp_file_create(const tr_files_t *files, const tr_path_t *path, tr_temp_file_t *out_temp) {
  *out_temp = (tr_temp_file_t){.path = *path};
  TR_TRY(tr_files_admit_entry(files, path));
  return file_system_of(path->text)->create_temp(files, out_temp);
}

tr_status_t tr_temp_file_append(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes) {
  return file_system_of(temp->path.text)->append_to_temp(files, temp, bytes);
}

tr_status_t tr_temp_file_finish(const tr_files_t *files, tr_temp_file_t *temp) {
  return file_system_of(temp->path.text)->finish_temp(files, temp);
}

tr_status_t tr_temp_file_publish(const tr_files_t *files, tr_temp_file_t *temp) {
  TR_TRY(tr_files_admit_entry(files, &temp->path));
  return file_system_of(temp->path.text)->publish_temp(files, temp, true);
}

tr_status_t tr_temp_file_publish_new(const tr_files_t *files, tr_temp_file_t *temp) {
  TR_TRY(tr_files_admit_entry(files, &temp->path));
  return file_system_of(temp->path.text)->publish_temp(files, temp, false);
}

void tr_temp_file_deinit(tr_temp_file_t *temp) { file_system_of(temp->path.text)->deinit_temp(temp); }

tr_status_t tr_files_abort_uploads(const tr_files_t *files, const tr_path_t *folder, const char *name_start) {
  TR_TRY(tr_files_admit(files, folder));
  const tr_file_system_t *file_system = file_system_of(folder->text);
  return file_system->abort_uploads ? file_system->abort_uploads(files, folder, name_start) : TR_OK;
}

static bool may_remove(const tr_files_t *files, const tr_path_t *path) {
  tr_path_t folder;
  tr_path_folder(path, &folder);
  return tr_files_allow(files, path) && tr_files_allow(files, &folder);
}

void tr_files_remove(const tr_files_t *files, const tr_path_t *path) {
  if (may_remove(files, path)) file_system_of(path->text)->remove(files, path);
}

void tr_files_remove_folder(const tr_files_t *files, const tr_path_t *path) {
  if (!tr_path_is_in_store(path->text) && may_remove(files, path)) rmdir(path->text);
}
