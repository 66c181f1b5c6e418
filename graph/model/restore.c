// The saver's restore runs as it is, except that its values do not come from restore ops. Large values are first staged
// on the tasks in pieces, and small ones are fed to the restore's own step.
#include "graph/model/restore.h"

#include "base/alloc.h"
#include "graph/model/model.h"
#include "graph/model/node_defs.h"
#include "graph/model/saver_graph.h"
#include "io/checkpoint/bundle.h"
#include "tensor/elements.h"

enum { PIECE_SIZE = 2 << 20, MAX_SMALL_SIZE = 64 << 10 };
enum { NAME, SLICE, SHAPE, FIRST, VALUES, PIECE_FEED_COUNT };

// The step that stages pieces of one dtype on one device.
typedef struct {
  const char *feeds[PIECE_FEED_COUNT];
  const char *target;
} stager_t;

// The values that are staged on one device.
typedef struct {
  tr_node_t *key;
  tr_node_t *take;
  tr_ints_t weights;
  stager_t *stagers[TR_DTYPE_COUNT];
  bool has_staged;
  bool lacks_ops;  // The outputs of `take` are fed instead.
} group_t;

typedef struct {
  tr_str_t name;
  tr_str_t slice;
  tr_dtype_t dtype;
  group_t *group;  // NULL if the value is not staged.
  tr_endpoint_t source;
  const char *tensor;  // The name of `source`.
} weight_t;

typedef struct {
  tr_transfer_t transfer;
  tr_arena_t arena;
  tr_bundle_reader_t *reader;
  TR_VECTOR(weight_t) weights;
  const char *root;

  int32_t position;  // Of the weight that is being staged. It is past the weights during and after the last step.
  tr_bundle_stream_t *stream;
  bool is_last_piece;
  tr_transfer_step_t step;
  tr_tensor_t *feeds;  // With room for a piece's feeds, and for one of each weight.
  const char **feed_names;
} restore_t;

typedef struct {
  restore_t *restore;
  const tr_model_saver_t *saver;
  tr_transfer_mode_t mode;
  tr_saver_graph_t copy;
  tr_index_t groups_by_device;
  TR_VECTOR(group_t *) groups;
  size_t small_size;  // Of all the values that are fed because they are small.
} builder_t;

static group_t *group_of(builder_t *builder, const char *device) {
  tr_arena_t *arena = &builder->restore->arena;
  int32_t position = tr_index_add(&builder->groups_by_device, arena, tr_str(device), builder->groups.count);
  if (position < builder->groups.count) return builder->groups.items[position];
  group_t *group = TR_ARENA_NEW(arena, group_t, 1);
  group->key = tr_saver_graph_add_strings(&builder->copy, "_key", TR_SCALAR, (tr_str_t[]){tr_str("model")}, device);
  group->take = tr_saver_graph_add(&builder->copy, "_take", "_TakeStaged", device);
  TR_PUSH(arena, &builder->groups, group);
  return group;
}

static void add_stager(builder_t *builder, group_t *group, tr_dtype_t dtype) {
  tr_saver_graph_t *copy = &builder->copy;
  const char *device = group->take->requested_device;
  stager_t *stager = group->stagers[dtype] = TR_ARENA_NEW(copy->graph.arena, stager_t, 1);
  tr_node_t *stage = tr_saver_graph_add_root(copy, "_stage", "_StagePiece", group->take);
  tr_node_set_dtype(&copy->graph, stage, "T", dtype);
  tr_node_add_input(&copy->graph, stage, tr_output(group->key, 0));
  const tr_dtype_t dtypes[PIECE_FEED_COUNT] = {TR_STRING, TR_STRING, TR_INT64, TR_INT64, dtype};
  for (int i = 0; i < PIECE_FEED_COUNT; i++) {
    tr_node_t *input = tr_saver_graph_add_input(copy, dtypes[i], device);
    tr_node_add_input(&copy->graph, stage, tr_output(input, 0));
    stager->feeds[i] = input->name;
  }
  stager->target = stage->name;
}

static tr_status_t read_as_proto(restore_t *restore, const weight_t *weight, Tensorflow__TensorProto **out_value) {
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_bundle_read(restore->reader, weight->name, weight->slice, weight->dtype, &value));
  tr_arena_t unguarded = {0};  // A guarded arena could jump past the release of the tensor.
  tr_status_t status = tr_tensor_copy_to_proto(&value, &unguarded, out_value);
  tr_arena_adopt(&restore->arena, &unguarded);
  return status;
}

// Chooses how the value gets to `device`, and sets the weight's `source`.
static tr_status_t add_source(builder_t *builder, weight_t *weight, const char *device) {
  restore_t *restore = builder->restore;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_bundle_shape(restore->reader, weight->name, weight->dtype, dims, &shape));
  if (builder->mode == TR_TRANSFER_AS_CONSTANTS) {
    Tensorflow__TensorProto *value;
    TR_TRY(read_as_proto(restore, weight, &value));
    weight->source = tr_output(tr_saver_graph_add_constant(&builder->copy, "_value", value, device), 0);
    return TR_OK;
  }
  size_t size = (size_t)TR_MIN(tr_shape_product(shape, 0, shape.rank), PIECE_SIZE) * tr_dtype_size(weight->dtype);
  bool is_small = weight->dtype != TR_STRING && size <= MAX_SMALL_SIZE && builder->small_size + size <= PIECE_SIZE;
  if (is_small) builder->small_size += size;
  if (is_small || builder->mode == TR_TRANSFER_WHOLE) {
    weight->source = tr_output(tr_saver_graph_add_input(&builder->copy, weight->dtype, device), 0);
    return TR_OK;
  }
  group_t *group = weight->group = group_of(builder, device);
  if (!group->stagers[weight->dtype]) add_stager(builder, group, weight->dtype);
  weight->source = tr_output(group->take, group->weights.count);
  TR_PUSH(&restore->arena, &group->weights, restore->weights.count);
  return TR_OK;
}

// What one restore op reads.
typedef struct {
  tr_str_t *names;
  tr_str_t *slices;  // NULL if the op has none.
  int32_t *weights;  // For each output, one more than the position of its weight, or zero if nothing has used it yet.
} listing_t;

// The older ops, Restore and RestoreSlice, read one tensor each.
static bool is_restore(const tr_node_t *node) {
  return node->op && (tr_node_is(node, "RestoreV2") || tr_node_is(node, "Restore") || tr_node_is(node, "RestoreSlice"));
}

static tr_status_t read_listing(const tr_saver_graph_t *copy, const tr_node_t *node, listing_t *out_listing) {
  out_listing->weights = TR_ARENA_NEW(copy->graph.arena, int32_t, node->output_count);
  TR_TRY(tr_saver_graph_strings(copy, node, 1, node->output_count, &out_listing->names));
  if (tr_node_is(node, "Restore")) return TR_OK;
  return tr_saver_graph_strings(copy, node, 2, node->output_count, &out_listing->slices);
}

static tr_status_t replace_input(builder_t *builder, const listing_t *listing, const char *device,
                                 tr_endpoint_t *input) {
  restore_t *restore = builder->restore;
  int32_t *number = &listing->weights[input->port];
  if (!*number) {
    weight_t weight = {listing->names[input->port], listing->slices ? listing->slices[input->port] : tr_str(""),
                       .dtype = tr_graph_type(&builder->copy.graph, *input)};
    TR_REQUIRE(tr_dtype_in(weight.dtype, TR_ALL_DTYPES), "'%s' has an unknown dtype", weight.name.data);
    TR_TRY(add_source(builder, &weight, device));
    weight.tensor = tr_saver_graph_tensor_name(&builder->copy, weight.source);
    TR_PUSH(&restore->arena, &restore->weights, weight);
    *number = restore->weights.count;
  }
  *input = restore->weights.items[*number - 1].source;
  return TR_OK;
}

static void finish_group(builder_t *builder, const group_t *group) {
  tr_arena_t *arena = &builder->restore->arena;
  tr_str_t *names = TR_ARENA_NEW(arena, tr_str_t, group->weights.count);
  tr_str_t *slices = TR_ARENA_NEW(arena, tr_str_t, group->weights.count);
  tr_attr_list_t *dtypes = tr_node_new_attr(&builder->copy.graph, group->take, "dtypes", TR_ATTR_KIND(LIST))->list;
  dtypes->type = TR_ARENA_NEW(arena, Tensorflow__DataType, group->weights.count);
  for (int32_t i = 0; i < group->weights.count; i++) {
    const weight_t *weight = &builder->restore->weights.items[group->weights.items[i]];
    names[i] = weight->name;
    slices[i] = weight->slice;
    dtypes->type[dtypes->n_type++] = (Tensorflow__DataType)weight->dtype;
  }
  tr_saver_graph_add_listing(&builder->copy, group->take, group->key, names, slices, group->weights.count);
}

// A value that nothing uses, such as TensorFlow 2's object graph, is not read.
static tr_status_t replace_restores(builder_t *builder) {
  tr_graph_t *graph = &builder->copy.graph;
  int32_t count = graph->nodes.count;
  listing_t *listings = TR_ARENA_NEW(graph->arena, listing_t, count);
  for (int32_t id = 0; id < count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    if (is_restore(node) && tr_saver_graph_is_new(&builder->copy, node)) {
      TR_TRY(tr_status_append(read_listing(&builder->copy, node, &listings[id]), "; give --shared-files"));
      tr_node_change_op(graph, node, "NoOp");
      node->inputs.count = 0;
    }
    for (int32_t i = 0; i < node->inputs.count; i++) {
      const listing_t *listing = &listings[node->inputs.items[i].node];
      if (!listing->names) continue;
      TR_TRY(replace_input(builder, listing, tr_saver_graph_home(&builder->copy, node), &node->inputs.items[i]));
    }
  }
  for (int32_t i = 0; i < builder->groups.count; i++) finish_group(builder, builder->groups.items[i]);
  return TR_OK;
}

static tr_status_t build(void *context) {
  builder_t *builder = context;
  restore_t *restore = builder->restore;
  tr_saver_graph_t *copy = &builder->copy;
  TR_TRY(tr_saver_graph_init(copy, builder->saver, builder->saver->restore_op, TR_SETUP_SCOPE, &restore->arena));
  restore->root = tr_graph_node(&copy->graph, copy->graph.roots.items[0])->name;
  if (restore->reader) TR_TRY(replace_restores(builder));
  restore->feeds = TR_ARENA_NEW(&restore->arena, tr_tensor_t, restore->weights.count + PIECE_FEED_COUNT);
  restore->feed_names = TR_ARENA_NEW(&restore->arena, const char *, restore->weights.count);
  return tr_saver_graph_export(copy, &restore->transfer.nodes);
}

static void release_feeds(restore_t *restore) {
  for (int32_t i = 0; i < restore->step.signature.feeds.count; i++) tr_tensor_release(&restore->feeds[i]);
  restore->step = (tr_transfer_step_t){.feeds = restore->feeds};
}

static void close_stream(restore_t *restore) {
  tr_bundle_stream_close(restore->stream);
  restore->stream = NULL;
}

static bool is_staged(const weight_t *weight) { return weight->group && !weight->group->lacks_ops; }

static tr_status_t stage_piece(restore_t *restore, const weight_t *weight) {
  const stager_t *stager = weight->group->stagers[weight->dtype];
  restore->step.signature = (tr_signature_t){{stager->feeds, PIECE_FEED_COUNT}, .targets = {&stager->target, 1}};
  if (!restore->stream)
    TR_TRY(tr_bundle_stream_open(restore->reader, weight->name, weight->slice, weight->dtype, &restore->stream));
  tr_tensor_t *feeds = restore->feeds;
  int64_t first = 0;
  TR_TRY(tr_bundle_stream_next(restore->stream, PIECE_SIZE, &first, &feeds[VALUES], &restore->is_last_piece));
  feeds[FIRST] = tr_tensor_scalar(TR_INT64, &first);
  tr_shape_t shape = tr_bundle_stream_shape(restore->stream);
  TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(shape.rank), &feeds[SHAPE]));
  for (int i = 0; i < shape.rank; i++) ((int64_t *)tr_tensor_data(&feeds[SHAPE]))[i] = shape.dims[i];
  TR_TRY(tr_tensor_of_string(weight->name, &feeds[NAME]));
  return tr_tensor_of_string(weight->slice, &feeds[SLICE]);
}

static tr_status_t assign_all(restore_t *restore) {
  tr_signature_t *signature = &restore->step.signature;
  *signature = (tr_signature_t){{restore->feed_names, 0}, .targets = {&restore->root, 1}};
  size_t size = 0;
  for (int32_t i = 0; i < restore->weights.count; i++) {
    const weight_t *weight = &restore->weights.items[i];
    if (is_staged(weight)) continue;
    tr_tensor_t *value = &restore->feeds[signature->feeds.count];
    restore->feed_names[signature->feeds.count++] = weight->tensor;
    TR_TRY(tr_bundle_read(restore->reader, weight->name, weight->slice, weight->dtype, value));
    if ((size += tr_tensor_bytes(value)) <= INT32_MAX) continue;
    return tr_error(TR_RESOURCE_EXHAUSTED,
                    "a stock TensorFlow server can be sent at most 2 GiB of variables; put the model where the tasks "
                    "can read it, and give --shared-files");
  }
  return TR_OK;
}

static tr_status_t next_step(tr_transfer_t *transfer, TR_UNUSED const tr_tensor_t *fetched,
                             const tr_transfer_step_t **out_step) {
  restore_t *restore = (restore_t *)transfer;
  release_feeds(restore);
  if (restore->stream) restore->weights.items[restore->position].group->has_staged = true;
  if (restore->stream && restore->is_last_piece) {
    close_stream(restore);
    restore->position++;
  }
  *out_step = NULL;
  if (restore->position > restore->weights.count) return TR_OK;
  *out_step = &restore->step;
  for (; restore->position < restore->weights.count; restore->position++) {
    const weight_t *weight = &restore->weights.items[restore->position];
    if (is_staged(weight)) return stage_piece(restore, weight);
  }
  restore->position++;
  return assign_all(restore);
}

static bool fall_back(tr_transfer_t *transfer) {
  restore_t *restore = (restore_t *)transfer;
  group_t *group = restore->stream ? restore->weights.items[restore->position].group : NULL;
  if (!group || group->has_staged) return false;
  close_stream(restore);
  return group->lacks_ops = true;
}

static void destroy(tr_transfer_t *transfer) {
  restore_t *restore = (restore_t *)transfer;
  release_feeds(restore);
  close_stream(restore);
  tr_bundle_close(restore->reader);
  tr_arena_deinit(&restore->arena);
  tr_free(restore);
}

tr_status_t tr_restore_create(const tr_model_saver_t *saver, const tr_files_t *files, const char *prefix,
                              tr_transfer_mode_t mode, tr_transfer_t **out_restore) {
  restore_t *restore = TR_NEW(restore_t);
  if (!(*out_restore = (tr_transfer_t *)restore)) return tr_out_of_memory();
  restore->transfer = (tr_transfer_t){.next = next_step, .fall_back = fall_back, .destroy = destroy};
  if (prefix) TR_TRY(tr_bundle_open(files, tr_str(prefix), &restore->reader));
  return tr_arena_guard(&restore->arena, build, &(builder_t){restore, saver, .mode = mode});
}

static tr_status_t read_through(tr_bundle_reader_t *reader, const weight_t *weight) {
  tr_bundle_stream_t *stream;
  tr_status_t status = tr_bundle_stream_open(reader, weight->name, weight->slice, weight->dtype, &stream);
  for (bool is_last = false; !status && !is_last;) {
    TR_AUTO_TENSOR piece = {0};
    status = tr_bundle_stream_next(stream, PIECE_SIZE, &(int64_t){0}, &piece, &is_last);
  }
  tr_bundle_stream_close(stream);
  return status;
}

tr_status_t tr_restore_verify(tr_transfer_t *transfer) {
  const restore_t *restore = (restore_t *)transfer;
  for (int32_t i = 0; i < restore->weights.count; i++)
    TR_TRY(read_through(restore->reader, &restore->weights.items[i]));
  return TR_OK;
}
