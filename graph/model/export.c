// The values on each device become one shard of the new checkpoint. All devices first set theirs aside, and then pass
// them on one after another. The entries that are kept from the old checkpoint make a last shard.
#include "graph/model/export.h"

#include "base/alloc.h"
#include "base/random.h"
#include "graph/model/kept_entries.h"
#include "graph/model/model_files.h"
#include "graph/model/node_defs.h"
#include "graph/model/saver_graph.h"
#include "io/checkpoint/encoder.h"
#include "io/checkpoint/shards.h"

enum { NAMES = 1, SLICES, FIRST_TENSOR };  // The inputs of SaveV2.

// The values on one device.
typedef struct {
  const char *device;
  TR_VECTOR(tr_str_t) names;
  TR_VECTOR(tr_str_t) slices;
  TR_VECTOR(tr_endpoint_t) values;
  TR_VECTOR(const char *) value_names;
  bool lacks_ops;  // The values are fetched, all in one step.
  const char *key;
  const char *hold;
  const char *piece[2];  // The bytes and the index.
} shard_t;

typedef struct {
  tr_transfer_t transfer;
  tr_arena_t arena;
  tr_export_options_t options;
  tr_transfer_mode_t mode;
  tr_bundle_reader_t *reader;  // NULL if the model has no checkpoint.
  TR_VECTOR(shard_t) shards;
  tr_index_t shards_by_device;
  tr_index_t saved_names;
  int32_t file_count;

  tr_export_folder_t folder;
  tr_path_t prefix;
  tr_tensor_t key;      // What the tasks keep their shards under. It is set once the export has started.
  tr_tensor_t indexes;  // Of the shards.
  int32_t held_count;   // The shards whose step to set them aside has been given.
  int32_t position;     // Of the shard that is being written.
  bool is_fetching;     // Whether the last step fetches from that shard.
  tr_temp_file_t file;
  bool has_file;
  tr_status_t failure;  // After a failed write, the remaining pieces are still fetched, so that the tasks drop them.
  tr_transfer_step_t step;
} export_t;

static shard_t *shard_of(export_t *export, const char *device) {
  int32_t position = tr_index_add(&export->shards_by_device, &export->arena, tr_str(device), export->shards.count);
  if (position == export->shards.count) TR_PUSH(&export->arena, &export->shards, (shard_t){.device = device});
  return &export->shards.items[position];
}

// A constant is no state. The old checkpoint has the value that belongs to it.
static tr_status_t add_values(export_t *export, const tr_saver_graph_t *copy, const tr_node_t *save) {
  tr_arena_t *arena = &export->arena;
  int32_t count = save->inputs.count - FIRST_TENSOR;
  tr_str_t *names;
  tr_str_t *slices;
  TR_TRY(tr_saver_graph_strings(copy, save, NAMES, count, &names));
  TR_TRY(tr_saver_graph_strings(copy, save, SLICES, count, &slices));
  for (int32_t i = 0; i < count; i++) {
    const tr_node_t *source = tr_graph_input_node(&copy->graph, save, FIRST_TENSOR + i);
    if (tr_node_role(source) == TR_ROLE_CONST && export->reader && tr_bundle_has(export->reader, names[i])) continue;
    TR_REQUIRE(source->op, "'%s' comes from the op '%s', which is not known", names[i].data, source->op_name);
    shard_t *shard = shard_of(export, tr_saver_graph_home(copy, source));
    tr_endpoint_t value = save->inputs.items[FIRST_TENSOR + i];
    TR_PUSH(arena, &shard->names, names[i]);
    TR_PUSH(arena, &shard->slices, slices[i]);
    TR_PUSH(arena, &shard->values, value);
    TR_PUSH(arena, &shard->value_names, tr_saver_graph_tensor_name(copy, value));
    tr_index_add(&export->saved_names, arena, names[i], 0);
  }
  return TR_OK;
}

// Any other op that is given the file's name may write state of its own, which the export would lose.
static tr_status_t find_values(export_t *export, const tr_saver_graph_t *copy) {
  const tr_graph_t *graph = &copy->graph;
  bool *has_name = TR_ARENA_NEW(&export->arena, bool, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(graph, id);
    has_name[id] = node == copy->filename;
    for (int32_t i = 0; i < node->inputs.count; i++) has_name[id] |= has_name[node->inputs.items[i].node];
    if (!has_name[id] || tr_node_is(node, "MergeV2Checkpoints")) continue;
    if (node->op && tr_node_is(node, "SaveV2")) {
      TR_TRY(add_values(export, copy, node));
    } else if (!node->op || node->op->is_stateful || tr_node_calls_function(node)) {
      return tr_error(TR_UNIMPLEMENTED, "the model saves with the op '%s', but only what SaveV2 saves can be exported",
                      node->op_name);
    }
  }
  return TR_OK;
}

static void add_nodes(export_t *export, tr_saver_graph_t *copy, shard_t *shard) {
  tr_graph_t *graph = &copy->graph;
  if (export->mode == TR_TRANSFER_WHOLE) {
    shard->lacks_ops = true;
    for (int32_t i = 0; i < shard->values.count; i++) TR_PUSH(graph->arena, &graph->roots, shard->values.items[i].node);
    return;
  }
  tr_node_t *key = tr_saver_graph_add_input(copy, TR_STRING, shard->device);
  tr_node_t *hold = tr_saver_graph_add(copy, "_hold", "_HoldShard", shard->device);
  tr_saver_graph_add_listing(copy, hold, key, shard->names.items, shard->slices.items, shard->names.count);
  tr_attr_list_t *dtypes = tr_node_new_attr(graph, hold, "dtypes", TR_ATTR_KIND(LIST))->list;
  dtypes->type = TR_ARENA_NEW(graph->arena, Tensorflow__DataType, shard->values.count);
  for (int32_t i = 0; i < shard->values.count; i++) {
    tr_node_add_input(graph, hold, shard->values.items[i]);
    dtypes->type[dtypes->n_type++] = (Tensorflow__DataType)tr_type_dtype(tr_graph_type(graph, shard->values.items[i]));
  }
  TR_PUSH(graph->arena, &graph->roots, hold->id);
  tr_node_t *piece = tr_saver_graph_add_root(copy, "_piece", "_NextShardPiece", hold);
  tr_node_add_input(graph, piece, tr_output(key, 0));
  shard->key = key->name;
  shard->hold = hold->name;
  for (int i = 0; i < 2; i++) shard->piece[i] = tr_saver_graph_tensor_name(copy, tr_output(piece, i));
}

static tr_status_t build(void *context) {
  export_t *export = context;
  const tr_model_saver_t *saver = export->options.saver;
  export->transfer.nodes = tr_message_new(&tensorflow__graph_def__descriptor, &export->arena);
  if (!*saver->restore_op && !tr_graph_def_has_variables(saver->def)) return TR_OK;
  TR_REQUIRE(*saver->save_op, "the model has no saver that could save its variables");
  tr_saver_graph_t copy;
  TR_TRY(tr_saver_graph_init(&copy, saver, saver->save_op, "tryst_export/", &export->arena));
  TR_TRY(find_values(export, &copy));
  copy.graph.roots.count = 0;
  for (int32_t i = 0; i < export->shards.count; i++) add_nodes(export, &copy, &export->shards.items[i]);
  return tr_saver_graph_export(&copy, &export->transfer.nodes);
}

static tr_status_t start(export_t *export) {
  TR_TRY(tr_export_folder_open(&export->options.target, &export->folder));
  TR_TRY(tr_model_file_path(export->folder.draft.text, TR_VARIABLES_PREFIX, &export->prefix));
  export->file_count =
      export->shards.count + (export->reader && tr_has_kept_entries(export->reader, &export->saved_names));
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(export->file_count), &export->indexes));
  TR_AUTO_BUF key = {0};
  tr_buf_printf(&key, "export %llx", (unsigned long long)tr_random_id());
  TR_TRY(tr_buf_status(&key));
  return tr_tensor_of_string(tr_buf_str(&key), &export->key);
}

static const tr_files_t *files_of(const export_t *export) { return &export->options.target.files; }

static tr_status_t open_file(export_t *export) {
  if (export->has_file) return TR_OK;
  export->has_file = true;
  return tr_shard_create(files_of(export), tr_str(export->prefix.text), export->position, export->file_count,
                         &export->file);
}

static void close_file(export_t *export) {
  if (export->has_file) tr_temp_file_deinit(&export->file);
  export->has_file = false;
}

static tr_status_t publish_file(export_t *export, tr_str_t index) {
  TR_TRY(tr_shard_publish(files_of(export), &export->file));
  close_file(export);
  return tr_tensor_set_string(&export->indexes, export->position, index);
}

static tr_status_t write_piece(export_t *export, const tr_tensor_t *bytes, tr_str_t index) {
  TR_TRY(open_file(export));
  TR_TRY(tr_temp_file_append(files_of(export), &export->file, (tr_str_t){tr_tensor_data(bytes), (size_t)bytes->count}));
  return index.size ? publish_file(export, index) : TR_OK;
}

static void destroy_encoder(tr_encoder_t **encoder) { tr_encoder_destroy(*encoder); }

// Writes the `values` of a shard. Without a shard, it writes the entries that are kept.
static tr_status_t write_whole(export_t *export, const shard_t *shard, const tr_tensor_t *values) {
  TR_CLEANUP(destroy_encoder) tr_encoder_t *encoder = tr_encoder_create();
  if (!encoder) return tr_out_of_memory();
  TR_TRY(open_file(export));
  for (int32_t i = 0; shard && i < shard->names.count; i++)
    TR_TRY(tr_encoder_add(encoder, &(tr_bundle_item_t){shard->names.items[i], shard->slices.items[i], &values[i]}));
  TR_TRY(shard ? tr_encoder_drain(encoder, files_of(export), &export->file)
               : tr_copy_kept_entries(export->reader, &export->saved_names, encoder, files_of(export), &export->file));
  TR_AUTO_BUF index = {0};
  TR_TRY(tr_encoder_index(encoder, &index));
  return publish_file(export, tr_buf_str(&index));
}

static tr_status_t write_fetched(export_t *export, const tr_tensor_t *fetched) {
  const shard_t *shard = &export->shards.items[export->position];
  if (shard->lacks_ops) {
    if (!export->failure) export->failure = write_whole(export, shard, fetched);
    export->position++;
    return TR_OK;
  }
  TR_REQUIRE(fetched[0].dtype == TR_UINT8 && fetched[1].dtype == TR_STRING && fetched[1].count == 1,
             "a task has sent something other than a piece of a checkpoint");
  tr_str_t index = tr_tensor_string(&fetched[1], 0);
  if (!export->failure) export->failure = write_piece(export, &fetched[0], index);
  export->position += index.size > 0;
  return TR_OK;
}

static tr_status_t finish(export_t *export) {
  TR_TRY(tr_status_clone(export->failure));
  if (export->position < export->file_count) TR_TRY(write_whole(export, NULL, NULL));
  if (export->file_count)
    TR_TRY(tr_shards_commit(files_of(export), tr_str(export->prefix.text), &export->indexes, NULL, 0));
  TR_TRY(tr_export_folder_commit(&export->folder, &export->options.source_files, export->options.source));
  tr_export_folder_close(&export->folder);
  return TR_OK;
}

static tr_status_t next_step(tr_transfer_t *transfer, const tr_tensor_t *fetched, const tr_transfer_step_t **out_step) {
  export_t *export = (export_t *)transfer;
  if (!tr_tensor_is_set(&export->key)) TR_TRY(start(export));
  if (export->is_fetching) TR_TRY(write_fetched(export, fetched));
  *out_step = &export->step;
  while (export->held_count < export->shards.count) {
    const shard_t *shard = &export->shards.items[export->held_count++];
    export->step = (tr_transfer_step_t){{{&shard->key, 1}, .targets = {&shard->hold, 1}}, &export->key};
    if (!shard->lacks_ops) return TR_OK;
  }
  if (!(export->is_fetching = export->position < export->shards.count)) {
    *out_step = NULL;
    return finish(export);
  }
  const shard_t *shard = &export->shards.items[export->position];
  export->step = (tr_transfer_step_t){{{&shard->key, 1}, .fetches = {shard->piece, 2}}, &export->key};
  if (shard->lacks_ops)
    export->step.signature = (tr_signature_t){.fetches = {shard->value_names.items, shard->value_names.count}};
  return TR_OK;
}

static bool fall_back(tr_transfer_t *transfer) {
  export_t *export = (export_t *)transfer;
  return !export->is_fetching && (export->shards.items[export->held_count - 1].lacks_ops = true);
}

static void destroy(tr_transfer_t *transfer) {
  export_t *export = (export_t *)transfer;
  close_file(export);
  tr_export_folder_close(&export->folder);
  tr_status_free(export->failure);
  tr_tensor_release(&export->key);
  tr_tensor_release(&export->indexes);
  tr_bundle_close(export->reader);
  tr_arena_deinit(&export->arena);
  tr_free(export);
}

tr_status_t tr_export_create(const tr_export_options_t *options, tr_transfer_mode_t mode, tr_transfer_t **out_export) {
  export_t *export = TR_NEW(export_t);
  if (!(*out_export = (tr_transfer_t *)export)) return tr_out_of_memory();
  export->transfer = (tr_transfer_t){.next = next_step, .fall_back = fall_back, .destroy = destroy};
  export->options = *options;
  export->mode = mode;
  const char *graph;
  TR_TRY(tr_saved_model_find_graph(&options->source_files, options->source, &graph));
  if (!graph) return tr_error(TR_NOT_FOUND, "'%s' has no saved_model.pb or saved_model.pbtxt", options->source);
  tr_path_t prefix;
  tr_path_t checkpoint;
  TR_TRY(tr_model_file_path(options->source, TR_VARIABLES_PREFIX, &prefix));
  TR_TRY(tr_model_find_checkpoint(&options->source_files, prefix.text, &checkpoint));
  if (*checkpoint.text) TR_TRY(tr_bundle_open(&options->source_files, tr_str(checkpoint.text), &export->reader));
  return tr_arena_guard(&export->arena, build, export);
}
