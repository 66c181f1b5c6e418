#include "io/files/user_files.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "io/files/files.h"

static const tr_files_t no_limits;

static tr_status_t read_object(const char *url, tr_buf_t *out_bytes) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(url), "", &path));
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(&no_limits, &path, &file));
  void *space = tr_buf_extend(out_bytes, file.size);
  TR_TRY(tr_buf_status(out_bytes));
  return tr_file_read(&no_limits, &file, 0, space, file.size);
}

static tr_status_t write_object(const char *url, tr_str_t bytes) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(url), "", &path));
  return tr_file_write_all(&no_limits, &path, bytes);
}

// Credentials may allow writing and not reading, so a refusal proves nothing.
static tr_status_t check_object(const char *url) {
  tr_path_t path;
  TR_TRY(tr_path_make(tr_str(url), "", &path));
  TR_AUTO_TEMP_FILE temp = {0};
  TR_TRY(tr_temp_file_create(&no_limits, &path, &temp));
  tr_status_t status = tr_files_stat(&no_limits, &path, &(tr_file_info_t){0});
  if (tr_status_code(status) != TR_PERMISSION_DENIED) return status;
  tr_status_free(status);
  return TR_OK;
}

// Pipes have no size, so this reads until the end.
tr_status_t tr_read_whole_file(const char *path, tr_buf_t *out_bytes) {
  enum { CHUNK_SIZE = 1 << 16 };
  if (tr_path_is_in_store(path)) return read_object(path, out_bytes);
  FILE *file = fopen(path, "rbe");
  if (!file) return tr_system_error(errno, "%s", path);
  for (void *chunk; !feof(file) && !ferror(file) && (chunk = tr_buf_extend(out_bytes, CHUNK_SIZE));) {
    out_bytes->size -= CHUNK_SIZE - fread(chunk, 1, CHUNK_SIZE, file);
  }
  tr_status_t status = ferror(file) ? tr_system_error(errno, "%s", path) : tr_buf_status(out_bytes);
  fclose(file);
  return status;
}

tr_status_t tr_write_whole_file(const char *path, tr_str_t bytes) {
  if (tr_path_is_in_store(path)) return write_object(path, bytes);
  FILE *file = fopen(path, "wbe");
  if (!file) return tr_system_error(errno, "%s", path);
  bool is_whole = fwrite(bytes.data, 1, bytes.size, file) == bytes.size;
  return fclose(file) == 0 && is_whole ? TR_OK : tr_system_error(errno, "%s", path);
}

tr_status_t tr_check_writable(const char *path) {
  if (tr_path_is_in_store(path)) return check_object(path);
  struct stat info;
  if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) return tr_system_error(EISDIR, "%s", path);
  if (access(path, W_OK) == 0) return TR_OK;
  if (errno != ENOENT) return tr_system_error(errno, "%s", path);
  TR_AUTO_FREE char *copy = tr_strdup(path);
  if (!copy) return tr_out_of_memory();
  return access(dirname(copy), W_OK) == 0 ? TR_OK : tr_system_error(errno, "%s", path);
}

bool tr_has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, extension) == 0;
}
