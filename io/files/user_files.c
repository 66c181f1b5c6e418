#include "io/files/user_files.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

// Pipes have no size, so this reads until the end.
tr_status_t tr_read_whole_file(const char *path, tr_buf_t *out_bytes) {
  enum { CHUNK_SIZE = 1 << 16 };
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
  FILE *file = fopen(path, "wbe");
  if (!file) return tr_system_error(errno, "%s", path);
  bool is_whole = fwrite(bytes.data, 1, bytes.size, file) == bytes.size;
  return fclose(file) == 0 && is_whole ? TR_OK : tr_system_error(errno, "%s", path);
}

tr_status_t tr_check_writable(const char *path) {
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
