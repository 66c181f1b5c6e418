// Graphs to and from files. What a file holds is told by its content, since people name them freely.
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/files/user_files.h"
#include "graph/model/meta_graph.h"
#include "proto/scanner.h"
#include "proto/text_format.h"
#include "tensor/wire.h"

typedef const ProtobufCMessageDescriptor *message_type_t;

typedef struct {
  tryst_graph_t *graph;
  const tr_arguments_t *arguments;
  const char *path;  // NULL for bytes from elsewhere.
  tr_str_t bytes;
} loading_t;

static tr_status_t refuse_other_formats(tr_str_t bytes) {
  static const char *const formats[][2] = {
      {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
      {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
      {"\x1f\x8b", "compressed with gzip; unpack it first"},
      {"PK\3\4", "a zip archive; unpack it or, for a .keras file, make a SavedModel with model.export()"},
      {"\x89HDF", "an HDF5 file; for a Keras model, make a SavedModel with model.export()"},
      {"\x93NUMPY", "a .npy file, not a graph"},
  };
  for (size_t i = 0; i < TR_COUNT_OF(formats); i++)
    TR_REQUIRE(!tr_str_consume(&bytes, formats[i][0]), "this is %s", formats[i][1]);
  return TR_OK;
}

// TensorFlow writes text unless told otherwise, whatever the file is called. But every node of a binary graph has a
// control character, in the tag of its op.
static bool is_text(const loading_t *loading) {
  return (loading->path && tr_has_extension(loading->path, ".pbtxt")) ||
         !memchr(loading->bytes.data, '\x12', loading->bytes.size);
}

// The three messages have no field name in common.
static message_type_t type_of_text(tr_str_t text) {
  static const message_type_t models[] = {&tensorflow__saved_model__descriptor,
                                          &tensorflow__meta_graph_def__descriptor};
  tr_scanner_t scanner = tr_scanner(text);
  tr_str_t first_word = tr_scan_word(&scanner);
  for (size_t i = 0; i < TR_COUNT_OF(models); i++) {
    for (unsigned j = 0; j < models[i]->n_fields; j++) {
      if (tr_str_is(first_word, models[i]->fields[j].name)) return models[i];
    }
  }
  return &tensorflow__graph_def__descriptor;
}

// Whether a message has a field that is reached through fields of these numbers. They end with a zero.
static bool has_field(tr_str_t bytes, const uint32_t *numbers) {
  tr_reader_t field = {.current = bytes, .remaining = bytes.size};
  for (; *numbers; numbers++) {
    TR_AUTO_BUF rest = {0};
    tr_reader_t message = field;
    field = (tr_reader_t){0};
    tr_status_free(tr_wire_extract(message, *numbers, tr_wire_keep_field, &field, &rest));
  }
  return field.remaining;
}

// Only a SavedModel starts with a number, its version, but it may leave that out. So the messages are also told apart
// by how deep a node's op lies. In the shallower messages those numbers lead to a function's field 2, which does not
// exist, or into a name.
static message_type_t type_of_binary(tr_str_t bytes) {
  enum { META_GRAPHS = 2, GRAPH_DEF = 2, NODE = 1, OP = 2 };
  static const uint32_t path_to_op[] = {META_GRAPHS, GRAPH_DEF, NODE, OP, 0};
  if (bytes.data[0] == '\x08' || has_field(bytes, path_to_op)) return &tensorflow__saved_model__descriptor;
  return has_field(bytes, path_to_op + 1) ? &tensorflow__meta_graph_def__descriptor
                                          : &tensorflow__graph_def__descriptor;
}

// The file's own links are not followed: in a cache of downloads, only its neighbours by name belong to it.
static tr_status_t absolute_path(tr_arena_t *arena, const char *path, char **out_path) {
  char folder[PATH_MAX];
  if (!realpath(dirname(tr_arena_strdup(arena, tr_str(path))), folder)) return tr_system_error(errno, "its folder");
  *out_path = tr_arena_printf(arena, "%s/%s", folder, basename(tr_arena_strdup(arena, tr_str(path))));
  return TR_OK;
}

static tr_status_t read_message(void *context) {
  const loading_t *loading = context;
  tryst_graph_t *graph = loading->graph;
  TR_TRY(refuse_other_formats(loading->bytes));
  bool has_text = is_text(loading);
  message_type_t type = has_text ? type_of_text(loading->bytes) : type_of_binary(loading->bytes);
  void *message;
  TR_TRY((has_text ? tr_message_parse_text : tr_message_unpack)(type, loading->bytes, &graph->arena, &message));
  if (type == &tensorflow__graph_def__descriptor) {
    TR_REQUIRE(!tr_flag(loading->arguments, "signature") && !tr_flag(loading->arguments, "tags"),
               "--signature and --tags are for a SavedModel or a MetaGraph, and this is a GraphDef");
    return tr_graph_set_def(graph, message);
  }
  char *path = NULL;
  if (loading->path) TR_TRY(absolute_path(&graph->arena, loading->path, &path));
  if (type == &tensorflow__meta_graph_def__descriptor)
    return tr_graph_set_meta_graph(graph, message, path, loading->arguments);
  return tr_graph_set_saved_model(graph, message, path ? dirname(path) : NULL, loading->arguments);
}

static tr_status_t parse(const char *path, tr_str_t bytes, tryst_list_t options, tryst_graph_t **out_graph) {
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_plugin_flags, tr_model_flags), options, &arguments));
  TR_AUTO(graph) *graph = NULL;
  TR_TRY(tr_graph_create(&arguments, &graph));
  tr_status_t status = tr_arena_guard(&graph->arena, read_message, &(loading_t){graph, &arguments, path, bytes});
  if (!status) *out_graph = TR_TAKE(graph);
  return path ? tr_status_annotate(status, "%s", path) : status;
}

tryst_status_t tryst_graph_parse(const void *bytes, size_t size, tryst_list_t options, tryst_graph_t **out_graph) {
  *out_graph = NULL;
  return parse(NULL, (tr_str_t){size ? bytes : "", size}, options, out_graph);
}

static tr_status_t find_saved_model(const char *folder, tr_arena_t *arena, const char **out_path) {
  static const char *const names[] = {"saved_model.pb", "saved_model.pbtxt"};
  const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) {
    *out_path = tr_arena_printf(arena, "%s%s%s", folder, separator, names[i]);
    if (!*out_path) return tr_out_of_memory();
    if (access(*out_path, F_OK) == 0 || errno != ENOENT) return TR_OK;
  }
  return tr_error(TR_NOT_FOUND, "%s: the folder has no saved_model.pb or saved_model.pbtxt", folder);
}

tryst_status_t tryst_graph_load(const char *path, tryst_list_t options, tryst_graph_t **out_graph) {
  *out_graph = NULL;
  TR_AUTO_ARENA arena = {0};
  struct stat info;
  if (stat(path, &info) == 0 && S_ISDIR(info.st_mode)) TR_TRY(find_saved_model(path, &arena, &path));
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_read_whole_file(path, &bytes));
  return parse(path, tr_buf_str(&bytes), options, out_graph);
}

tryst_status_t tryst_graph_save(const tryst_graph_t *graph, const char *path) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(graph->def, &bytes);
  TR_TRY(tr_buf_status(&bytes));
  return tr_write_whole_file(path, tr_buf_str(&bytes));
}
