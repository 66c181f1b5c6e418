// The signatures of a saved model: names for the tensors that it takes and gives.
#include <stdlib.h>

#include "graph/model/meta_graph.h"
#include "api/nodes.h"

// Ports and signatures both start with their name.
static int compare_names(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// A sparse or a composite tensor has a port for each part, such as "x.values" or "x.0".
static void add_port(tr_arena_t *arena, const char *name, const Tensorflow__TensorInfo *info, tr_ports_t *ports) {
  if (!info) return;
  if (info->coo_sparse) {
    const char *parts[] = {"indices", "values", "dense_shape"};
    const char *tensors[] = {info->coo_sparse->indices_tensor_name, info->coo_sparse->values_tensor_name,
                             info->coo_sparse->dense_shape_tensor_name};
    int64_t dtypes[] = {TR_INT64, info->dtype, TR_INT64};
    for (size_t i = 0; i < TR_COUNT_OF(parts); i++) {
      tr_port_t part = {
          .name = tr_arena_printf(arena, "%s.%s", name, parts[i]), .tensor = tensors[i], .dtype = dtypes[i]};
      TR_PUSH(arena, ports, part);
    }
  } else if (info->composite_tensor) {
    for (size_t i = 0; i < info->composite_tensor->n_components; i++)
      add_port(arena, tr_arena_printf(arena, "%s.%zu", name, i), info->composite_tensor->components[i], ports);
  } else {
    tr_port_t port = {name, info->name, tr_type_dtype((tr_type_t)info->dtype), info->tensor_shape, false};
    TR_PUSH(arena, ports, port);
  }
}

static void sort_ports(tr_arena_t *arena, tr_ports_t *ports) {
  if (ports->count) qsort(ports->items, (size_t)ports->count, sizeof(tr_port_t), compare_names);
  ports->names = TR_ARENA_NEW(arena, const char *, ports->count + 1);
  for (int i = 0; i < ports->count; i++) ports->names[i] = ports->items[i].name;
}

// Makes an input's placeholder give `value` unless it is fed.
static tr_status_t set_default(tryst_graph_t *graph, tr_port_t *input, Tensorflow__TensorProto *value) {
  Tensorflow__NodeDef *node;
  TR_TRY(tr_graph_find_def(graph, input->tensor, &node, &(int32_t){0}));
  input->has_default = true;
  if (strcmp(node->op, "Placeholder") != 0) return TR_OK;
  char *name = tr_arena_printf(&graph->arena, TR_SETUP_SCOPE "%s/default", node->name);
  tr_graph_append(graph, tr_constant_def(&graph->arena, name, value, node->device));
  node->op = "PlaceholderWithDefault";
  node->input = tr_arena_copy(&graph->arena, &name, sizeof name);
  node->n_input = 1;
  return TR_OK;
}

static tr_status_t add_signature(tryst_graph_t *graph, const char *name, const Tensorflow__SignatureDef *def) {
  tr_arena_t *arena = &graph->arena;
  tr_model_signature_t signature = {.name = name};
  for (size_t i = 0; i < def->n_inputs; i++)
    add_port(arena, def->inputs[i]->key, def->inputs[i]->value, &signature.inputs);
  for (size_t i = 0; i < def->n_outputs; i++)
    add_port(arena, def->outputs[i]->key, def->outputs[i]->value, &signature.outputs);
  sort_ports(arena, &signature.inputs);
  sort_ports(arena, &signature.outputs);
  for (size_t i = 0; i < def->n_defaults; i++) {
    tr_port_t *input = (tr_port_t *)tr_ports_find(&signature.inputs, def->defaults[i]->key);
    if (input && def->defaults[i]->value) TR_TRY(set_default(graph, input, def->defaults[i]->value));
  }
  TR_PUSH(arena, &graph->signatures, signature);
  return TR_OK;
}

static tr_status_t choose_signature(tryst_graph_t *graph, const char *name) {
  TR_AUTO_BUF choices = {0};
  for (int i = 0; i < graph->signatures.count; i++) {
    const tr_model_signature_t *signature = &graph->signatures.items[i];
    if (strcmp(signature->name, name ? name : "serving_default") == 0 || (!name && graph->signatures.count == 1))
      graph->signature = *signature;
    tr_buf_printf(&choices, " '%s'", signature->name);
  }
  if (!name || graph->signature.name) return TR_OK;
  if (!graph->signatures.count) return tr_error(TR_NOT_FOUND, "there is no signature '%s', nor any other", name);
  return tr_error(TR_NOT_FOUND, "there is no signature '%s'; --signature takes%.*s", name,
                  TR_STR_ARGS(tr_buf_str(&choices)));
}

tr_status_t tr_graph_set_signatures(tryst_graph_t *graph, const Tensorflow__MetaGraphDef *meta, const char *name) {
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    const Tensorflow__MetaGraphDef__SignatureDefEntry *entry = meta->signature_def[i];
    tr_str_t key = tr_str(entry->key);
    if (!entry->value || tr_str_consume(&key, "__saved_model_")) continue;  // These only record special ops.
    TR_TRY(tr_status_annotate(add_signature(graph, entry->key, entry->value), "signature '%s'", entry->key));
  }
  if (graph->signatures.count)
    qsort(graph->signatures.items, (size_t)graph->signatures.count, sizeof(tr_model_signature_t), compare_names);
  return choose_signature(graph, name);
}
