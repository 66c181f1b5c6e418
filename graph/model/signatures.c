#include "graph/model/signatures.h"

#include <stdlib.h>

#include "base/buf.h"
#include "graph/model/node_defs.h"

// Works for tensor infos and for signatures, since the name is the first field of both.
static int compare_names(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// A sparse or a composite tensor gets one tensor info for each part, such as "x.values" or "x.0".
static void add_tensor_info(tr_arena_t *arena, const char *name, const Tensorflow__TensorInfo *info,
                            tr_tensor_infos_t *infos) {
  if (!info) return;
  if (info->coo_sparse) {
    const char *parts[] = {"indices", "values", "dense_shape"};
    const char *tensors[] = {info->coo_sparse->indices_tensor_name, info->coo_sparse->values_tensor_name,
                             info->coo_sparse->dense_shape_tensor_name};
    int64_t dtypes[] = {TR_INT64, info->dtype, TR_INT64};
    for (size_t i = 0; i < TR_COUNT_OF(parts); i++) {
      tr_tensor_info_t part = {
          .name = tr_arena_printf(arena, "%s.%s", name, parts[i]), .tensor = tensors[i], .dtype = dtypes[i]};
      TR_PUSH(arena, infos, part);
    }
  } else if (info->composite_tensor) {
    for (size_t i = 0; i < info->composite_tensor->n_components; i++)
      add_tensor_info(arena, tr_arena_printf(arena, "%s.%zu", name, i), info->composite_tensor->components[i], infos);
  } else {
    tr_tensor_info_t whole = {name, info->name, tr_type_dtype((tr_type_t)info->dtype), info->tensor_shape, false};
    TR_PUSH(arena, infos, whole);
  }
}

static void sort_infos(tr_arena_t *arena, tr_tensor_infos_t *infos) {
  if (infos->count) qsort(infos->items, (size_t)infos->count, sizeof(tr_tensor_info_t), compare_names);
  infos->names = TR_ARENA_NEW(arena, const char *, infos->count + 1);
  for (int i = 0; i < infos->count; i++) infos->names[i] = infos->items[i].name;
}

// Makes an input's placeholder give `value` unless it is fed.
static tr_status_t set_default(tr_model_t *model, tr_tensor_info_t *input, Tensorflow__TensorProto *value) {
  Tensorflow__NodeDef *node;
  TR_TRY(tr_model_find_node(model, input->tensor, &node, &(int32_t){0}));
  input->has_default = true;
  if (strcmp(node->op, "Placeholder") != 0) return TR_OK;
  char *name = tr_arena_printf(&model->arena, TR_SETUP_SCOPE "%s/default", node->name);
  tr_model_append(model, tr_constant_def(&model->arena, name, value, node->device));
  node->op = "PlaceholderWithDefault";
  node->input = tr_arena_copy(&model->arena, &name, sizeof name);
  node->n_input = 1;
  return TR_OK;
}

static tr_status_t add_signature(tr_model_t *model, const char *name, const Tensorflow__SignatureDef *def) {
  tr_arena_t *arena = &model->arena;
  tr_model_signature_t signature = {.name = name};
  for (size_t i = 0; i < def->n_inputs; i++)
    add_tensor_info(arena, def->inputs[i]->key, def->inputs[i]->value, &signature.inputs);
  for (size_t i = 0; i < def->n_outputs; i++)
    add_tensor_info(arena, def->outputs[i]->key, def->outputs[i]->value, &signature.outputs);
  sort_infos(arena, &signature.inputs);
  sort_infos(arena, &signature.outputs);
  for (size_t i = 0; i < def->n_defaults; i++) {
    tr_tensor_info_t *input = (tr_tensor_info_t *)tr_tensor_infos_find(&signature.inputs, def->defaults[i]->key);
    if (input && def->defaults[i]->value) TR_TRY(set_default(model, input, def->defaults[i]->value));
  }
  TR_PUSH(arena, &model->signatures, signature);
  return TR_OK;
}

static tr_status_t choose_signature(tr_model_t *model, const tr_model_options_t *options) {
  const char *name = options->signature;
  TR_AUTO_BUF choices = {0};
  for (int i = 0; i < model->signatures.count; i++) {
    const tr_model_signature_t *signature = &model->signatures.items[i];
    if (strcmp(signature->name, name ? name : "serving_default") == 0 || (!name && model->signatures.count == 1))
      model->signature = *signature;
    tr_buf_printf(&choices, " '%s'", signature->name);
  }
  if (!name || model->signature.name) return TR_OK;
  if (!model->signatures.count) return tr_error(TR_NOT_FOUND, "there is no signature '%s', nor any other", name);
  return tr_error(TR_NOT_FOUND, "there is no signature '%s'; %s takes%.*s", name, options->names.signature,
                  TR_STR_ARGS(tr_buf_str(&choices)));
}

tr_status_t tr_model_set_signatures(tr_model_t *model, const Tensorflow__MetaGraphDef *meta,
                                    const tr_model_options_t *options) {
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    const Tensorflow__MetaGraphDef__SignatureDefEntry *entry = meta->signature_def[i];
    tr_str_t key = tr_str(entry->key);
    if (!entry->value || tr_str_consume(&key, "__saved_model_")) continue;  // Such a signature only names an op.
    TR_TRY(tr_status_annotate(add_signature(model, entry->key, entry->value), "signature '%s'", entry->key));
  }
  if (model->signatures.count)
    qsort(model->signatures.items, (size_t)model->signatures.count, sizeof(tr_model_signature_t), compare_names);
  return choose_signature(model, options);
}
