#include "client/files.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "proto/text_format.h"
#include "tensor/npy.h"

// Pipes have no size, so this reads until the end.
static tr_status_t read_file(const char *path, tr_buf_t *out_bytes) {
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

// TensorFlow writes text unless told otherwise, whatever the file is called, so the name alone does not tell. But
// every node of a binary graph has a control character, in the tag of its op.
static bool is_text(const char *path, tr_str_t bytes) {
  const char *extension = strrchr(path, '.');
  return (extension && strcasecmp(extension, ".pbtxt") == 0) || !memchr(bytes.data, '\x12', bytes.size);
}

static tr_status_t parse_graph(const char *path, tr_str_t bytes, tr_arena_t *arena, Tensorflow__GraphDef **out_graph) {
  TR_REQUIRE(!tr_str_consume(&bytes, "\xff\xfe") && !tr_str_consume(&bytes, "\xfe\xff"),
             "this is UTF-16 text; save it as UTF-8");
  if (is_text(path, bytes)) {
    TR_TRY(tr_message_parse_text(&tensorflow__graph_def__descriptor, bytes, arena, out_graph));
  } else {
    TR_TRY(tr_message_unpack(&tensorflow__graph_def__descriptor, bytes, arena, out_graph));
  }
  TR_REQUIRE((*out_graph)->n_node, "the graph has no nodes");
  return TR_OK;
}

tr_status_t tr_load_graph(const char *path, tr_arena_t *arena, Tensorflow__GraphDef **out_graph) {
  TR_AUTO_BUF bytes = {0};
  TR_TRY(read_file(path, &bytes));
  return tr_status_annotate(parse_graph(path, tr_buf_str(&bytes), arena, out_graph), "%s", path);
}

tr_status_t tr_load_npy(const char *path, tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  TR_AUTO_BUF bytes = {0};
  TR_TRY(read_file(path, &bytes));
  return tr_status_annotate(tr_npy_decode(tr_buf_str(&bytes), out_tensor), "%s", path);
}

tr_status_t tr_save_npy(const char *path, const tr_tensor_t *tensor) {
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_status_annotate(tr_npy_encode(tensor, &bytes), "%s", path));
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
