#include "graph/model/model_files.h"

#include <fnmatch.h>

#include "base/alloc.h"

#define SHARD "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]"

enum { MAX_DEPTH = 32 };  // Symbolic links can make a folder endless.

static const char *const graph_names[] = {"saved_model.pb", "saved_model.pbtxt"};
static const char *const part_names[] = {"assets", "assets.extra", "debug", "keras_metadata.pb", "tfhub_module.pb"};

tr_status_t tr_model_file_path(const char *folder, const char *name, tr_path_t *out_path) {
  tr_path_t start;
  TR_TRY(tr_path_make(tr_str(folder), *folder && folder[strlen(folder) - 1] == '/' ? "" : "/", &start));
  return tr_path_make(tr_str(start.text), name, out_path);
}

tr_status_t tr_saved_model_find_graph(const tr_files_t *files, const char *folder, const char **out_name) {
  *out_name = NULL;
  for (size_t i = 0; i < TR_COUNT_OF(graph_names) && !*out_name; i++) {
    tr_path_t path;
    tr_file_info_t info;
    TR_TRY(tr_model_file_path(folder, graph_names[i], &path));
    TR_TRY(tr_files_stat(files, &path, &info));
    if (info.exists) *out_name = graph_names[i];
  }
  return TR_OK;
}

// Lists what follows the prefix in the names of a checkpoint's files, each with a zero byte after it. The files of the
// newer format hide those of the older.
static tr_status_t list_suffixes(const tr_files_t *files, const char *prefix, tr_buf_t *out_suffixes) {
  tr_path_t path;
  tr_path_t folder;
  TR_TRY(tr_path_make(tr_str(prefix), "", &path));
  tr_path_folder(&path, &folder);
  const char *slash = strrchr(path.text, '/');
  const char *start = slash ? slash + 1 : path.text;
  TR_AUTO_BUF names = {0};
  TR_TRY(tr_files_list(files, &folder, start, &names));
  static const char *const formats[][2] = {{".index", ".data" SHARD}, {"", SHARD}};
  for (size_t i = 0; i < TR_COUNT_OF(formats) && !out_suffixes->size; i++) {
    for (tr_str_t rest = tr_buf_str(&names); rest.size;) {
      const char *suffix = tr_str_split(&rest, '\0').data + strlen(start);
      if (strcmp(suffix, formats[i][0]) != 0 && fnmatch(formats[i][1], suffix, 0) != 0) continue;
      tr_file_info_t info = {.exists = true};
      if (!*suffix) TR_TRY(tr_files_stat(files, &path, &info));
      if (info.exists) tr_buf_append(out_suffixes, suffix, strlen(suffix) + 1);
    }
  }
  return tr_buf_status(out_suffixes);
}

tr_status_t tr_model_find_checkpoint(const tr_files_t *files, const char *prefix, tr_path_t *out_checkpoint) {
  *out_checkpoint->text = '\0';
  TR_AUTO_BUF suffixes = {0};
  TR_TRY(list_suffixes(files, prefix, &suffixes));
  if (!suffixes.size) return TR_OK;
  if (*suffixes.data != '-') return tr_path_make(tr_str(prefix), "", out_checkpoint);
  TR_AUTO_BUF escaped = {0};  // The shards of the older format are found by a pattern.
  for (; *prefix; prefix++) tr_buf_printf(&escaped, "%s%c", strchr("\\*?[", *prefix) ? "\\" : "", *prefix);
  TR_TRY(tr_buf_status(&escaped));
  return tr_path_make(tr_buf_str(&escaped),
                      "-?????"
                      "-of-?????",
                      out_checkpoint);
}

tr_status_t tr_model_visit_checkpoint(const tr_files_t *files, const char *prefix, tr_file_visitor_t visitor) {
  TR_AUTO_BUF suffixes = {0};
  TR_TRY(list_suffixes(files, prefix, &suffixes));
  for (tr_str_t rest = tr_buf_str(&suffixes); rest.size;) {
    const char *suffix = tr_str_split(&rest, '\0').data;
    tr_path_t path;
    tr_path_t name;
    TR_TRY(tr_path_make(tr_str(prefix), suffix, &path));
    TR_TRY(tr_path_make(tr_str(TR_VARIABLES_PREFIX), suffix, &name));
    TR_TRY(visitor.visit(visitor.context, &path, name.text));
  }
  return TR_OK;
}

// Visits the file `name`, or the files below the folder of that name.
static tr_status_t visit_tree(const tr_files_t *files, const char *folder, const char *name, int depth,
                              tr_file_visitor_t visitor) {
  tr_path_t path;
  tr_file_info_t info;
  TR_TRY(tr_model_file_path(folder, name, &path));
  TR_REQUIRE(depth <= MAX_DEPTH, "'%s' lies more than %d folders deep", path.text, MAX_DEPTH);
  TR_TRY(tr_files_stat(files, &path, &info));
  if (info.exists) return visitor.visit(visitor.context, &path, name);
  TR_AUTO_BUF children = {0};
  TR_TRY(tr_files_list(files, &path, "", &children));
  for (tr_str_t rest = tr_buf_str(&children); rest.size;) {
    TR_TRY(tr_model_file_path(name, tr_str_split(&rest, '\0').data, &path));
    TR_TRY(visit_tree(files, folder, path.text, depth + 1, visitor));
  }
  return TR_OK;
}

tr_status_t tr_saved_model_visit_parts(const tr_files_t *files, const char *folder, tr_file_visitor_t visitor) {
  for (size_t i = 0; i < TR_COUNT_OF(part_names); i++) TR_TRY(visit_tree(files, folder, part_names[i], 0, visitor));
  return TR_OK;
}

// The name is first removed as a file, so a symbolic link goes before anything could follow it.
static tr_status_t remove_tree(const tr_files_t *files, const char *folder, const char *name) {
  tr_path_t path;
  TR_TRY(tr_model_file_path(folder, name, &path));
  tr_files_remove(files, &path);
  TR_AUTO_BUF children = {0};
  TR_TRY(tr_files_list(files, &path, "", &children));
  for (tr_str_t rest = tr_buf_str(&children); rest.size;)
    tr_status_free(remove_tree(files, path.text, tr_str_split(&rest, '\0').data));
  tr_files_remove_folder(files, &path);
  return TR_OK;
}

void tr_saved_model_remove(const tr_files_t *files, const char *folder) {
  for (size_t i = 0; i < TR_COUNT_OF(graph_names); i++) tr_status_free(remove_tree(files, folder, graph_names[i]));
  for (size_t i = 0; i < TR_COUNT_OF(part_names); i++) tr_status_free(remove_tree(files, folder, part_names[i]));
  tr_status_free(remove_tree(files, folder, "variables"));
}

tr_status_t tr_model_file_read(const tr_files_t *files, const tr_path_t *path, size_t piece_size,
                               tr_status_t (*use)(void *context, uint64_t offset, tr_str_t piece), void *context) {
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open(files, path, &file));
  TR_AUTO_FREE char *bytes = tr_alloc(TR_MIN(file.size + 1, piece_size));
  if (!bytes) return tr_out_of_memory();
  uint64_t offset = 0;
  do {
    size_t size = TR_MIN(file.size - offset, piece_size);
    TR_TRY(tr_file_read(files, &file, offset, bytes, size));
    TR_TRY(use(context, offset, (tr_str_t){bytes, size}));
    offset += size;
  } while (offset < file.size);
  return TR_OK;
}
