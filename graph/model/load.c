// A file's format is told from its contents and not from its name, since people name these files freely.
#include "graph/model/load.h"

#include <libgen.h>

#include "graph/model/meta_graph.h"
#include "graph/model/model_files.h"
#include "io/files/user_files.h"
#include "proto/scanner.h"
#include "proto/text_format.h"
#include "proto/wire.h"

typedef const ProtobufCMessageDescriptor *message_type_t;

typedef struct {
  tr_model_t *model;
  const tr_model_options_t *options;
  const char *path;  // NULL if the bytes come from no file.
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

// GraphDef, MetaGraphDef and SavedModel have no field name in common.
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

// Resolves the folder, but not the file if it is a symbolic link. In a cache of downloads, the variables lie beside the
// link and not beside its target.
static tr_status_t absolute_path(tr_arena_t *arena, const char *path, char **out_path) {
  tr_path_t folder;
  TR_TRY(tr_path_make(tr_str(path), "", &folder));
  tr_path_folder(&folder, &folder);
  TR_TRY(tr_status_annotate(tr_files_real_folder(&(tr_files_t){0}, &folder, &folder), "its folder"));
  *out_path = tr_arena_printf(arena, "%s/%s", folder.text, basename(tr_arena_strdup(arena, tr_str(path))));
  return TR_OK;
}

static tr_status_t read_message(void *context) {
  const loading_t *loading = context;
  tr_model_t *model = loading->model;
  const tr_model_options_t *options = loading->options;
  TR_TRY(refuse_other_formats(loading->bytes));
  bool has_text = is_text(loading);
  message_type_t type = has_text ? type_of_text(loading->bytes) : type_of_binary(loading->bytes);
  void *message;
  TR_TRY((has_text ? tr_message_parse_text : tr_message_unpack)(type, loading->bytes, &model->arena, &message));
  if (type == &tensorflow__graph_def__descriptor) {
    TR_REQUIRE(!options->signature && !options->tags,
               "%s and %s are for a SavedModel or a MetaGraph, and this is a GraphDef", options->names.signature,
               options->names.tags);
    return tr_model_set_def(model, message);
  }
  char *path = NULL;
  if (loading->path) TR_TRY(absolute_path(&model->arena, loading->path, &path));
  model->path = path;
  model->has_shared_files = options->has_shared_files;
  if (type == &tensorflow__meta_graph_def__descriptor) return tr_model_set_meta_graph(model, message, options);
  if (path) model->folder = dirname(tr_arena_strdup(&model->arena, tr_str(path)));
  return tr_model_set_saved_model(model, message, options);
}

static tr_status_t parse(tr_model_t *model, const char *path, tr_str_t bytes, tr_model_options_t options) {
  if (!options.names.signature) options.names.signature = "signature";
  if (!options.names.tags) options.names.tags = "tags";
  return tr_arena_guard(&model->arena, read_message, &(loading_t){model, &options, path, bytes});
}

tr_status_t tr_model_parse(tr_model_t *model, tr_str_t bytes, tr_model_options_t options) {
  return parse(model, NULL, bytes, options);
}

static tr_status_t find_saved_model(const char *folder, tr_path_t *out_path) {
  const char *name;
  TR_TRY(tr_saved_model_find_graph(&(tr_files_t){0}, folder, &name));
  if (!name) return tr_error(TR_NOT_FOUND, "%s: the folder has no saved_model.pb or saved_model.pbtxt", folder);
  return tr_model_file_path(folder, name, out_path);
}

tr_status_t tr_model_load(tr_model_t *model, const char *path, tr_model_options_t options) {
  tr_path_t file;
  bool is_folder;
  TR_TRY(tr_path_make(tr_str(path), "", &file));
  TR_TRY(tr_files_is_folder(&(tr_files_t){0}, &file, &is_folder));
  if (is_folder) TR_TRY(find_saved_model(path, &file));
  TR_TRY(tr_files_stat(&(tr_files_t){0}, &file, &model->file));
  TR_AUTO_BUF bytes = {0};
  TR_TRY(tr_read_whole_file(file.text, &bytes));
  return tr_status_annotate(parse(model, file.text, tr_buf_str(&bytes), options), "%s", file.text);
}

tr_status_t tr_model_check_unchanged(const tr_model_t *model) {
  tr_path_t path;
  tr_file_info_t now;
  TR_TRY(tr_path_make(tr_str(model->path), "", &path));
  TR_TRY(tr_files_stat(&(tr_files_t){0}, &path, &now));
  if (strcmp(now.version, model->file.version) == 0) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "'%s' has been %s since the model was loaded", model->path,
                  now.exists ? "replaced" : "removed");
}
