// The file system of s3:// paths.
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "io/files/file_system.h"
#include "io/s3/listing.h"
#include "io/s3/reader.h"
#include "io/s3/upload.h"
#include "tensor/strings.h"

static tr_wait_limit_t limit_of(const tr_files_t *files) { return (tr_wait_limit_t){.cancel = files->cancel}; }

static bool ends_in_slash(tr_str_t text) { return text.size && text.data[text.size - 1] == '/'; }

static bool names_folder(const tr_path_t *path) {
  return ends_in_slash(tr_str(path->text)) || !strchr(path->text + strlen("s3://"), '/');
}

static tr_status_t check_file_name(const tr_path_t *path) {
  return names_folder(path) ? tr_error(TR_FAILED_PRECONDITION, "'%s' is a folder", path->text) : TR_OK;
}

static tr_status_t stat_object(const tr_files_t *files, const tr_path_t *path, tr_file_info_t *out_info) {
  tr_s3_object_t object = {0};
  if (!names_folder(path)) TR_TRY(tr_s3_stat(limit_of(files), path->text, &object));
  *out_info = (tr_file_info_t){.exists = object.exists, .size = object.size};
  if (object.exists) snprintf(out_info->version, sizeof out_info->version, "%s %" PRIx64, object.etag, object.stamp.id);
  return TR_OK;
}

static tr_status_t is_folder(const tr_files_t *files, const tr_path_t *path, bool *out_is_folder) {
  return tr_s3_is_folder(limit_of(files), path->text, out_is_folder);
}

// Selects names from a listing, and appends each of them to `out` after `before`.
typedef struct {
  const tr_files_t *files;
  const char *pattern;  // NULL selects all.
  bool wants_objects;
  bool wants_folders;
  const char *before;
  const char *after_folder;
  tr_buf_t *out;
} selection_t;

static tr_status_t select_name(void *context, tr_str_t name) {
  const selection_t *selection = context;
  bool is_folder = ends_in_slash(name);
  name.size -= is_folder;
  // No path can reach a key that has one of these between its slashes.
  if (!name.size || tr_str_is(name, ".") || tr_str_is(name, "..")) return TR_OK;
  if (!(is_folder ? selection->wants_folders : selection->wants_objects)) return TR_OK;
  tr_path_t own;
  snprintf(own.text, sizeof own.text, "%.*s", TR_STR_ARGS(name));
  if (selection->pattern && fnmatch(selection->pattern, own.text, 0) != 0) return TR_OK;
  tr_buf_printf(selection->out, "%s%s%s%c", selection->before, own.text, is_folder ? selection->after_folder : "", 0);
  TR_TRY(tr_memory_check_room(selection->files->memory, selection->out->size));
  return tr_buf_status(selection->out);
}

static tr_status_t list(const tr_files_t *files, const tr_path_t *folder, const char *name_start, tr_buf_t *out_names) {
  selection_t all = {files, NULL, true, true, "", "", out_names};
  return tr_s3_list(limit_of(files), folder->text, name_start, select_name, &all);
}

// Gives what all the names that match a pattern start with. Returns whether that is the whole pattern.
static bool literal_start(const char *pattern, tr_path_t *out_start) {
  char *end = out_start->text;
  for (; *pattern && !strchr("*?[", *pattern); *end++ = *pattern++) pattern += *pattern == '\\' && pattern[1];
  *end = '\0';
  return !*pattern;
}

// The store is not asked about a folder that is not allowed. It seems to hold only those that lead to allowed ones.
static tr_status_t list_ways_in(selection_t *selection) {
  const char *const *folders = selection->files->allowed_folders;
  size_t size = strlen(selection->before);
  for (size_t i = 0; folders[i]; i++) {
    if (strncmp(folders[i], selection->before, size) != 0) continue;
    size_t end = size + strcspn(folders[i] + size, "/");
    bool is_repeated = false;
    for (size_t j = 0; j < i; j++)
      is_repeated |= strncmp(folders[j], folders[i], end) == 0 && strchr("/", folders[j][end]);
    tr_path_t name;
    snprintf(name.text, sizeof name.text, "%.*s/", (int)(end - size), folders[i] + size);
    if (!is_repeated) TR_TRY(select_name(selection, tr_str(name.text)));
  }
  return TR_OK;
}

// Applies one component of a pattern to the folder `selection->before`.
static tr_status_t match_in_folder(selection_t *selection, bool is_last) {
  const tr_files_t *files = selection->files;
  tr_path_t start;
  tr_path_t path;
  bool is_literal = literal_start(selection->pattern, &start);
  TR_TRY(tr_path_make(tr_str(selection->before), is_literal ? start.text : "", &path));
  if (is_literal && !is_last) {
    tr_buf_printf(selection->out, "%s/%c", path.text, 0);
    return tr_buf_status(selection->out);
  }
  if (!tr_files_allow(files, &path)) return is_last ? TR_OK : list_ways_in(selection);
  if (!is_literal) return tr_s3_list(limit_of(files), path.text, start.text, select_name, selection);
  tr_file_info_t info = {0};
  bool has_folder = false;
  if (selection->wants_objects) TR_TRY(stat_object(files, &path, &info));
  if (!info.exists && selection->wants_folders) TR_TRY(is_folder(files, &path, &has_folder));
  if (info.exists || has_folder) tr_buf_printf(selection->out, "%s%s%c", path.text, selection->after_folder, 0);
  return tr_buf_status(selection->out);
}

// Goes down one level at a time, so it lists no more than the pattern can match.
static tr_status_t match(const tr_files_t *files, const tr_path_t *pattern, bool wants_regular, tr_buf_t *out_paths) {
  tr_str_t rest = tr_str(pattern->text + strlen("s3://"));
  bool wants_only_folders = ends_in_slash(rest);
  tr_str_t bucket = tr_str_split(&rest, '/');
  TR_REQUIRE(strcspn(bucket.data, "*?[") >= bucket.size, "'%s' has a wildcard in the name of its bucket",
             pattern->text);
  TR_AUTO_BUF folders = {0};
  tr_buf_printf(&folders, "s3://%.*s/%c", TR_STR_ARGS(bucket), 0);
  while (rest.size) {
    TR_TRY(tr_buf_status(&folders));
    tr_path_t component;
    tr_str_t text = tr_str_split(&rest, '/');
    snprintf(component.text, sizeof component.text, "%.*s", TR_STR_ARGS(text));
    bool is_last = !rest.size;
    bool keeps_slash = !is_last || wants_only_folders;
    TR_AUTO_BUF above = folders;
    folders = (tr_buf_t){0};
    selection_t selection = {files,
                             component.text,
                             !keeps_slash,
                             !is_last || !wants_regular,
                             .after_folder = keeps_slash ? "/" : "",
                             .out = is_last ? out_paths : &folders};
    for (tr_str_t each = tr_buf_str(&above); each.size;) {
      selection.before = tr_str_split(&each, '\0').data;
      TR_TRY(match_in_folder(&selection, is_last));
    }
  }
  return TR_OK;
}

static tr_status_t real_folder(const tr_path_t *folder, TR_UNUSED bool makes_it, tr_path_t *out_real) {
  tr_str_t bucket;
  tr_str_t key;
  TR_TRY(tr_s3_split_path(folder->text, &bucket, &key));
  size_t size = strlen(folder->text) - ends_in_slash(tr_str(folder->text));
  memmove(out_real->text, folder->text, size);
  out_real->text[size] = '\0';
  return TR_OK;
}

static void remove_object(const tr_files_t *files, const tr_path_t *path) {
  tr_status_free(tr_s3_remove(limit_of(files), path->text, NULL));
}

static void close_object(tr_file_t *file) {
  tr_s3_reader_close(file->object);
  tr_free(file->path);
  *file = (tr_file_t){0};
}

static tr_status_t open_object(const tr_files_t *files, const tr_path_t *path, tr_file_t *out_file) {
  TR_TRY(check_file_name(path));
  tr_s3_reader_t *reader;
  TR_TRY(tr_s3_reader_open(limit_of(files), files->memory, path->text, &reader));
  *out_file = (tr_file_t){tr_strdup(path->text), -1, tr_s3_reader_size(reader), reader};
  if (out_file->path) return TR_OK;
  close_object(out_file);
  return tr_out_of_memory();
}

static tr_status_t read_object(const tr_files_t *files, const tr_file_t *file, uint64_t offset, void *bytes,
                               size_t size, size_t *out_size) {
  *out_size = 0;
  size = offset < file->size ? TR_MIN(size, file->size - offset) : 0;
  TR_TRY(tr_s3_reader_read(limit_of(files), file->object, offset, bytes, size));
  *out_size = size;
  return TR_OK;
}

static tr_status_t create_temp(const tr_files_t *files, tr_temp_file_t *temp) {
  TR_TRY(check_file_name(&temp->path));
  return tr_s3_upload_create(files->memory, temp->path.text, &temp->upload);
}

static tr_status_t append_to_temp(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes) {
  return tr_s3_upload_append(limit_of(files), temp->upload, bytes);
}

static tr_status_t finish_temp(const tr_files_t *files, tr_temp_file_t *temp) {
  return tr_s3_upload_finish(limit_of(files), temp->upload);
}

static void deinit_temp(tr_temp_file_t *temp) {
  tr_s3_upload_destroy(temp->upload);
  temp->upload = NULL;
}

static tr_status_t publish_temp(const tr_files_t *files, tr_temp_file_t *temp, bool may_replace) {
  tr_status_t status = tr_s3_upload_publish(limit_of(files), temp->upload, may_replace ? NULL : &(tr_s3_object_t){0});
  if (!status) deinit_temp(temp);
  if (may_replace || tr_status_code(status) != TR_ABORTED) return status;
  tr_file_info_t info = {0};  // The upload may have been aborted instead.
  tr_status_free(stat_object(files, &temp->path, &info));
  if (!info.exists) return status;
  tr_status_free(status);
  return tr_error(TR_ALREADY_EXISTS, "'%s' exists already", temp->path.text);
}

static tr_status_t write_all(const tr_files_t *files, const tr_path_t *path, tr_str_t bytes) {
  TR_CLEANUP(deinit_temp) tr_temp_file_t temp = {.path = *path};
  TR_TRY(create_temp(files, &temp));
  TR_TRY(append_to_temp(files, &temp, bytes));
  TR_TRY(finish_temp(files, &temp));
  return publish_temp(files, &temp, true);
}

static tr_status_t abort_uploads(const tr_files_t *files, const tr_path_t *folder, const char *name_start) {
  return tr_s3_abort_uploads(limit_of(files), folder->text, name_start);
}

const tr_file_system_t tr_s3_file_system = {
    .stat = stat_object,
    .is_folder = is_folder,
    .list = list,
    .match = match,
    .real_folder = real_folder,
    .remove = remove_object,
    .open = open_object,
    .read = read_object,
    .close = close_object,
    .write_all = write_all,
    .create_temp = create_temp,
    .append_to_temp = append_to_temp,
    .finish_temp = finish_temp,
    .publish_temp = publish_temp,
    .deinit_temp = deinit_temp,
    .abort_uploads = abort_uploads,
};
