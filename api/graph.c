#include "api/graph.h"

#include "base/alloc.h"
#include "graph/model/load.h"
#include "graph/model/restore.h"
#include "io/files/user_files.h"
#include "kernels/plugin/plugin.h"
#include "kernels/registry.h"
#include "proto/message.h"

const tr_flag_t tr_plugin_flags[] = {
    {"plugin", "FILE", "also know the custom ops of this shared library", TR_FLAG_REPEATS},
    {0},
};

const tr_flag_t tr_model_flags[] = {
    {"signature", "NAME", "of a saved model; default: serving_default", 0},
    {"tags", "TAG,TAG", "which graph of a SavedModel; default: serve, or the only one", 0},
    {"shared-files", NULL, "have the tasks read a saved model's variables themselves", 0},
    {0},
};

tr_status_t tr_ops_add_all(tr_ops_t *ops, const tr_arguments_t *arguments) {
  TR_USE_PLAIN_LOCALE;
  TR_TRY(tr_ops_add_builtins(ops));
  TR_TRY(tr_ops_add_standard_kernels(ops));
  for (int i = 0; tr_flag_at(arguments, "plugin", i); i++)
    TR_TRY(tr_ops_add_plugin(ops, tr_flag_at(arguments, "plugin", i)));
  return TR_OK;
}

tr_status_t tr_graph_create(const tr_arguments_t *arguments, tryst_graph_t **out_graph) {
  TR_AUTO(graph) *graph = TR_NEW(tryst_graph_t);
  if (!graph) return tr_out_of_memory();
  TR_TRY(tr_ops_add_all(&graph->ops, arguments));
  TR_TRY(tr_model_init(&graph->model, &graph->ops));
  *out_graph = TR_TAKE(graph);
  return TR_OK;
}

tryst_status_t tryst_graph_create(tryst_list_t options, tryst_graph_t **out_graph) {
  *out_graph = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_plugin_flags), options, &arguments));
  return tr_graph_create(&arguments, out_graph);
}

// Reads the file at `path`, or parses `bytes` if `path` is NULL.
static tr_status_t load(const char *path, tr_str_t bytes, tryst_list_t options, tryst_graph_t **out_graph) {
  *out_graph = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_plugin_flags, tr_model_flags), options, &arguments));
  tr_model_options_t model_options = {
      .signature = tr_flag(&arguments, "signature"),
      .tags = tr_flag(&arguments, "tags"),
      .has_shared_files = tr_flag(&arguments, "shared-files") != NULL,
      .names = {.signature = "--signature", .tags = "--tags"},
  };
  TR_AUTO(graph) *graph = NULL;
  TR_TRY(tr_graph_create(&arguments, &graph));
  TR_TRY(path ? tr_model_load(&graph->model, path, model_options)
              : tr_model_parse(&graph->model, bytes, model_options));
  *out_graph = TR_TAKE(graph);
  return TR_OK;
}

tryst_status_t tryst_graph_load(const char *path, tryst_list_t options, tryst_graph_t **out_graph) {
  return load(path, (tr_str_t){0}, options, out_graph);
}

tryst_status_t tryst_graph_parse(const void *bytes, size_t size, tryst_list_t options, tryst_graph_t **out_graph) {
  return load(NULL, (tr_str_t){size ? bytes : "", size}, options, out_graph);
}

tr_status_t tr_graph_create_restore(const tryst_graph_t *graph, tr_transfer_mode_t mode, tr_transfer_t **out_restore) {
  const tr_model_t *model = &graph->model;
  if (!model->has_shared_files) TR_TRY(tr_model_check_unchanged(model));
  return tr_restore_create(&model->saver, &(tr_files_t){0}, model->has_shared_files ? NULL : model->saver.checkpoint,
                           mode, out_restore);
}

// Two encoded GraphDefs, one after the other, are one GraphDef with the nodes of both.
tryst_status_t tryst_graph_save(const tryst_graph_t *graph, const char *path) {
  TR_AUTO_BUF bytes = {0};
  tr_message_pack(graph->model.def, &bytes);
  TR_AUTO_TRANSFER *restore = NULL;
  if (graph->model.prefix) TR_TRY(tr_graph_create_restore(graph, TR_TRANSFER_AS_CONSTANTS, &restore));
  if (restore) tr_message_pack(restore->nodes, &bytes);
  if (bytes.size > INT32_MAX) return tr_error(TR_RESOURCE_EXHAUSTED, "%s: a GraphDef can hold at most 2 GiB", path);
  TR_TRY(tr_buf_status(&bytes));
  return tr_write_whole_file(path, tr_buf_str(&bytes));
}

void tryst_graph_destroy(tryst_graph_t *graph) {
  if (!graph) return;
  tr_model_deinit(&graph->model);
  tr_ops_deinit(&graph->ops);
  tr_free(graph);
}

static tryst_list_t names_of(const tr_tensor_infos_t *infos) {
  static const char *const none[] = {NULL};
  return infos->names ? infos->names : none;
}

tryst_list_t tryst_graph_inputs(const tryst_graph_t *graph) { return names_of(&graph->model.signature.inputs); }

tryst_list_t tryst_graph_outputs(const tryst_graph_t *graph) { return names_of(&graph->model.signature.outputs); }

static tr_status_t resolve(const tr_model_t *model, const tr_tensor_infos_t *infos, const char *kind, const char *name,
                           const char **out_tensor) {
  const tr_tensor_info_t *info = tr_tensor_infos_find(infos, name);
  *out_tensor = info ? info->tensor : name;
  Tensorflow__NodeDef *def;
  tr_status_t status = tr_model_find_node(model, *out_tensor, &def, &(int32_t){0});
  if (!status || info || model->format == TR_MODEL_GRAPH_DEF) return status;
  if (!model->signatures.count)
    return tr_status_append(status, ", and the %s has no signature", tr_model_format_name(model->format));
  TR_AUTO_BUF names = {0};
  if (!model->signature.name) {
    for (int i = 0; i < model->signatures.count; i++) tr_buf_printf(&names, " '%s'", model->signatures.items[i].name);
    return tr_status_append(status, ", and no signature 'serving_default'; --signature takes%.*s",
                            TR_STR_ARGS(tr_buf_str(&names)));
  }
  for (int i = 0; i < infos->count; i++) tr_buf_printf(&names, "%s'%s'", i ? ", " : "", infos->items[i].name);
  return tr_status_append(status, ", and the %s of signature '%s' are: %.*s", kind, model->signature.name,
                          TR_STR_ARGS(names.size ? tr_buf_str(&names) : tr_str("none")));
}

tr_status_t tr_graph_resolve_input(const tryst_graph_t *graph, const char *name, const char **out_tensor) {
  return resolve(&graph->model, &graph->model.signature.inputs, "inputs", name, out_tensor);
}

tr_status_t tr_graph_resolve_output(const tryst_graph_t *graph, const char *name, const char **out_tensor) {
  return resolve(&graph->model, &graph->model.signature.outputs, "outputs", name, out_tensor);
}
