#include "graph/model/meta_graph.h"

#include "graph/model/default_saver.h"
#include "graph/model/model_files.h"
#include "graph/model/node_defs.h"
#include "graph/model/signatures.h"
#include "io/checkpoint/bundle.h"
#include "io/files/user_files.h"
#include "proto/message.h"

static const Tensorflow__CollectionDef *find_collection(const Tensorflow__MetaGraphDef *meta, const char *name) {
  for (size_t i = 0; i < meta->n_collection_def; i++) {
    if (strcmp(meta->collection_def[i]->key, name) == 0) return meta->collection_def[i]->value;
  }
  return NULL;
}

static bool set_up_with_collection(tr_model_t *model, const Tensorflow__MetaGraphDef *meta, const char *name) {
  const Tensorflow__CollectionDef *collection = find_collection(meta, name);
  if (!collection || !collection->node_list) return false;
  for (size_t i = 0; i < collection->node_list->n_value; i++)
    TR_PUSH(&model->arena, &model->setup_nodes, collection->node_list->value[i]);
  return true;
}

// Each generation of TensorFlow records the op that fills tables in a different place.
static void set_up_tables(tr_model_t *model, const Tensorflow__MetaGraphDef *meta) {
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    const Tensorflow__SignatureDef *def = meta->signature_def[i]->value;
    if (strcmp(meta->signature_def[i]->key, "__saved_model_init_op") != 0) continue;
    if (!def || !def->n_outputs || !def->outputs[0]->value) continue;
    TR_PUSH(&model->arena, &model->setup_nodes, def->outputs[0]->value->name);
    return;
  }
  static const char *const collections[] = {"saved_model_main_op", "legacy_init_op", "table_initializer"};
  for (size_t i = 0; i < TR_COUNT_OF(collections); i++) {
    if (set_up_with_collection(model, meta, collections[i])) return;
  }
}

static tr_status_t check_readable(const char *checkpoint) {
  tr_bundle_reader_t *reader;
  TR_TRY(tr_bundle_open(&(tr_files_t){0}, tr_str(checkpoint), &reader));
  tr_bundle_close(reader);
  return TR_OK;
}

// With `is_needed`, a missing checkpoint makes the restore fail, with an error that names the file.
static tr_status_t find_saver(tr_model_t *model, const Tensorflow__MetaGraphDef *meta, const char *prefix,
                              bool is_needed) {
  tr_path_t found;
  TR_TRY(tr_model_find_checkpoint(&(tr_files_t){0}, prefix, &found));
  if (!*found.text && !is_needed) return TR_OK;
  Tensorflow__SaverDef saver;
  if (meta->saver_def) {
    saver = *meta->saver_def;
  } else {
    const Tensorflow__CollectionDef *variables = find_collection(meta, "variables");
    if (!variables || !variables->bytes_list || !*found.text) return TR_OK;
    TR_TRY(tr_model_add_default_saver(model, variables->bytes_list, &saver));
  }
  Tensorflow__NodeDef *node;
  TR_TRY(tr_model_find_node(model, saver.filename_tensor_name, &node, &(int32_t){0}));
  TR_TRY(tr_model_find_node(model, saver.restore_op_name, &node, &(int32_t){0}));
  const char *checkpoint = *found.text ? tr_arena_strdup(&model->arena, tr_str(found.text)) : prefix;
  model->prefix = prefix;
  model->saver = (tr_model_saver_t){
      model->def, model->ops, saver.filename_tensor_name, saver.restore_op_name, saver.save_tensor_name, checkpoint};
  return model->has_shared_files ? TR_OK : check_readable(checkpoint);
}

static tr_status_t locate_asset(tr_model_t *model, const Tensorflow__AssetFileDef *asset, const char *folder) {
  TR_REQUIRE(asset->tensor_info, "asset '%s' names no tensor", asset->filename);
  Tensorflow__NodeDef *node;
  TR_TRY(tr_status_annotate(tr_model_find_node(model, asset->tensor_info->name, &node, &(int32_t){0}), "asset '%s'",
                            asset->filename));
  const char *path = tr_arena_printf(&model->arena, "%s/assets/%s", folder, asset->filename);
  *node = *tr_string_constant_def(&model->arena, node->name, path, node->device);
  return TR_OK;
}

// TensorFlow 1 lists the assets in a collection.
static tr_status_t locate_assets(tr_model_t *model, const Tensorflow__MetaGraphDef *meta, const char *folder) {
  for (size_t i = 0; i < meta->n_asset_file_def; i++) TR_TRY(locate_asset(model, meta->asset_file_def[i], folder));
  const Tensorflow__CollectionDef *collection = find_collection(meta, "saved_model_assets");
  for (size_t i = 0; collection && collection->any_list && i < collection->any_list->n_value; i++) {
    const Tensorflow__CollectionDef__Any *any = collection->any_list->value[i];
    Tensorflow__AssetFileDef *asset = any->spelled_out_asset;
    if (!asset)
      TR_TRY(tr_message_unpack(&tensorflow__asset_file_def__descriptor, tr_str_of_bytes(any->value), &model->arena,
                               &asset));
    TR_TRY(locate_asset(model, asset, folder));
  }
  return TR_OK;
}

static size_t tag_count(const Tensorflow__MetaGraphDef *meta) {
  return meta->meta_info_def ? meta->meta_info_def->n_tags : 0;
}

static bool has_tag(const Tensorflow__MetaGraphDef *meta, tr_str_t tag) {
  for (size_t i = 0; i < tag_count(meta); i++) {
    if (tr_str_is(tag, meta->meta_info_def->tags[i])) return true;
  }
  return false;
}

static bool has_exactly(const Tensorflow__MetaGraphDef *meta, tr_str_t tags) {
  size_t count = 0;
  for (; tags.size; count++) {
    if (!has_tag(meta, tr_str_split(&tags, ','))) return false;
  }
  return count == tag_count(meta);
}

static tr_status_t choose_by_tags(const Tensorflow__MetaGraphDef *const *metas, size_t count,
                                  const tr_model_options_t *options, const Tensorflow__MetaGraphDef **out_meta) {
  TR_REQUIRE(count, "the SavedModel has no graph");
  const char *tags = options->tags;
  TR_AUTO_BUF choices = {0};
  for (size_t i = 0; i < count; i++) {
    *out_meta = metas[i];
    if ((!tags && count == 1) || has_exactly(metas[i], tr_str(tags ? tags : "serve"))) return TR_OK;
    tr_buf_printf(&choices, " '");
    for (size_t j = 0; j < tag_count(metas[i]); j++)
      tr_buf_printf(&choices, "%s%s", j ? "," : "", metas[i]->meta_info_def->tags[j]);
    tr_buf_printf(&choices, "'");
  }
  return tr_error(TR_NOT_FOUND, "no graph has the tags '%s'; %s takes%.*s", tags ? tags : "serve", options->names.tags,
                  TR_STR_ARGS(tr_buf_str(&choices)));
}

static tr_status_t set_graph(tr_model_t *model, const Tensorflow__MetaGraphDef *meta,
                             const tr_model_options_t *options) {
  TR_TRY(tr_model_set_def(model, meta->graph_def));
  for (size_t i = 0; i < tag_count(meta); i++) TR_PUSH(&model->arena, &model->tags, meta->meta_info_def->tags[i]);
  return tr_model_set_signatures(model, meta, options);
}

tr_status_t tr_model_set_saved_model(tr_model_t *model, const Tensorflow__SavedModel *saved_model,
                                     const tr_model_options_t *options) {
  model->format = TR_MODEL_SAVED_MODEL;
  const Tensorflow__MetaGraphDef *meta;
  TR_TRY(choose_by_tags((const Tensorflow__MetaGraphDef *const *)saved_model->meta_graphs, saved_model->n_meta_graphs,
                        options, &meta));
  TR_TRY(set_graph(model, meta, options));
  if (!model->folder) return TR_OK;
  TR_TRY(locate_assets(model, meta, model->folder));
  const char *prefix = tr_arena_printf(&model->arena, "%s/" TR_VARIABLES_PREFIX, model->folder);
  TR_TRY(tr_status_annotate(find_saver(model, meta, prefix, tr_graph_def_has_variables(model->def)),
                            "restoring the variables"));
  set_up_tables(model, meta);
  return TR_OK;
}

// A Saver writes PREFIX.meta beside the checkpoint PREFIX.
tr_status_t tr_model_set_meta_graph(tr_model_t *model, const Tensorflow__MetaGraphDef *meta,
                                    const tr_model_options_t *options) {
  model->format = TR_MODEL_META_GRAPH;
  TR_TRY(choose_by_tags(&meta, 1, options, &meta));
  TR_TRY(set_graph(model, meta, options));
  const char *path = model->path;
  if (!path || !tr_has_extension(path, ".meta")) return TR_OK;
  const char *prefix = tr_arena_strdup(&model->arena, (tr_str_t){path, strlen(path) - strlen(".meta")});
  TR_TRY(tr_status_annotate(find_saver(model, meta, prefix, false), "restoring the variables"));
  if (model->prefix) set_up_tables(model, meta);
  return TR_OK;
}
