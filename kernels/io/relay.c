// Internal ops that relay a checkpoint's values, a piece in each step, between a task and whoever runs the steps. The
// task then needs no access to the files, and nobody needs room for a second copy of the values.
//
// _HoldShard and _TakeStaged have the signatures of SaveV2 and RestoreV2, and can stand in for them. Their first input
// is a key that names what the task keeps between the steps.
#include "kernels/io/relay.h"

#include "base/alloc.h"
#include "io/checkpoint/shards.h"
#include "kernels/common/arguments.h"
#include "kernels/common/files.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/string_output.h"
#include "kernels/io/family.h"

enum { KEY, NAMES, SLICES, FIRST_TENSOR };
enum { PIECE_SIZE = 4 << 20 };

// The name of a staged tensor is made of its key, name and slice. A resource's name cannot hold every byte.
static tr_status_t make_handle(const tr_call_t *call, const tr_class_t *type, const tr_str_t *parts, int count,
                               tr_tensor_t *out_handle) {
  TR_AUTO_BUF name = {0};
  for (int i = 0; i < count; i++) {
    TR_REQUIRE(!memchr(parts[i].data, 0, parts[i].size), "the name '%s' goes on after a zero byte", parts[i].data);
    tr_buf_printf(&name, "%zu:%.*s", parts[i].size, TR_STR_ARGS(parts[i]));
  }
  TR_TRY(tr_buf_status(&name));
  return tr_resources_make_handle(call->context->resources, tr_str(type->name), tr_buf_str(&name), type, out_handle);
}

static tr_status_t check_listing(const tr_call_t *call, int count) {
  TR_TRY(tr_check_rank(&call->inputs[KEY], "key", 0));
  TR_TRY(tr_check_shape(&call->inputs[NAMES], "tensor_names", TR_SHAPE(count)));
  return tr_check_shape(&call->inputs[SLICES], "shape_and_slices", TR_SHAPE(count));
}

static void destroy_shard(tr_object_t *object) {
  tr_encoder_destroy(((tr_held_shard_t *)object)->encoder);
  tr_free(object);
}

static const tr_class_t shard_class = {"held shard", destroy_shard};

static tr_status_t make_shard(TR_UNUSED const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  tr_held_shard_t *shard = TR_NEW(tr_held_shard_t);
  if (!(*out_resource = (tr_object_t *)shard)) return tr_out_of_memory();
  tr_object_init(&shard->object, &shard_class);
  return (shard->encoder = tr_encoder_create()) ? TR_OK : tr_out_of_memory();
}

static tr_status_t name_shard(const tr_call_t *call, const tr_tensor_t *key, tr_resource_name_t *out_name) {
  TR_TRY(tr_check_rank(key, "key", 0));
  out_name->type = &shard_class;
  return make_handle(call, &shard_class, (tr_str_t[]){tr_tensor_string(key, 0)}, 1, &out_name->handle);
}

tr_status_t tr_held_shard_open(const tr_call_t *call, const tr_tensor_t *key, tr_held_shard_t **out_shard) {
  TR_CLEANUP(tr_resource_name_deinit) tr_resource_name_t name = {0};
  TR_TRY(name_shard(call, key, &name));
  return tr_resource_open(call, &name, make_shard, out_shard);
}

static tr_status_t add(tr_held_shard_t *shard, const tr_bundle_item_t *item, tr_element_source_t *source) {
  tr_lock(&shard->mutex);
  tr_status_t status = shard->is_sealed ? tr_error(TR_FAILED_PRECONDITION, "the shard is being written already")
                       : source         ? tr_encoder_add_source(shard->encoder, item->name, source)
                                        : tr_encoder_add(shard->encoder, item);
  tr_unlock(&shard->mutex);
  return status;
}

tr_status_t tr_held_shard_add(tr_held_shard_t *shard, const tr_bundle_item_t *item) { return add(shard, item, NULL); }

tr_status_t tr_held_shard_add_source(tr_held_shard_t *shard, tr_str_t name, tr_element_source_t *source) {
  return add(shard, &(tr_bundle_item_t){.name = name}, source);
}

static tr_status_t hold(tr_call_t *call) {
  int count = call->input_count - FIRST_TENSOR;
  TR_TRY(check_listing(call, count));
  TR_AUTO_RESOURCE tr_held_shard_t *shard = NULL;
  TR_TRY(tr_held_shard_open(call, &call->inputs[KEY], &shard));
  for (int i = 0; i < count; i++) {
    TR_TRY(tr_held_shard_add(
        shard, &(tr_bundle_item_t){tr_tensor_string(&call->inputs[NAMES], i),
                                   tr_tensor_string(&call->inputs[SLICES], i), &call->inputs[FIRST_TENSOR + i]}));
  }
  return TR_OK;
}

// The encoder of a held shard, while one call has it to itself.
typedef struct {
  tr_resource_name_t name;
  tr_held_shard_t *shard;
  tr_encoder_t *encoder;
  bool is_kept;  // Whether the shard stays for another call. Otherwise it is dropped, as it is after any failure.
  tr_resources_t *resources;
} loan_t;

static tr_status_t borrow(const tr_call_t *call, loan_t *out_loan) {
  out_loan->resources = call->context->resources;
  TR_TRY(name_shard(call, &call->inputs[KEY], &out_loan->name));
  TR_TRY(tr_resource_open(call, &out_loan->name, make_shard, &out_loan->shard));
  tr_lock(&out_loan->shard->mutex);
  out_loan->shard->is_sealed = true;
  out_loan->encoder = out_loan->shard->encoder;
  out_loan->shard->encoder = NULL;
  tr_unlock(&out_loan->shard->mutex);
  return out_loan->encoder ? TR_OK : tr_error(TR_FAILED_PRECONDITION, "another step is passing the shard on");
}

static void give_back(loan_t *loan) {
  if (loan->is_kept) {
    tr_lock(&loan->shard->mutex);
    loan->shard->encoder = loan->encoder;
    tr_unlock(&loan->shard->mutex);
  } else if (loan->encoder) {
    tr_status_free(tr_resources_remove(loan->resources, &loan->name.handle));
    tr_encoder_destroy(loan->encoder);
  }
  tr_release((tr_object_t *)loan->shard);
  tr_resource_name_deinit(&loan->name);
}

static tr_status_t output_index(tr_call_t *call, int output, tr_encoder_t *encoder) {
  TR_AUTO_BUF index = {0};
  TR_TRY(tr_encoder_index(encoder, &index));
  return tr_call_output_string(call, output, &index);
}

// Gives the next bytes of the data file. `index` is empty until it comes with the last of them, and ends the shard.
static tr_status_t next_piece(tr_call_t *call) {
  TR_CLEANUP(give_back) loan_t loan = {0};
  TR_TRY(borrow(call, &loan));
  TR_AUTO_TENSOR room = {0};
  TR_TRY(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE(PIECE_SIZE + TR_ENCODER_SLACK), &room));
  size_t size = 0;
  tr_str_t bytes;
  do {
    TR_TRY(tr_encoder_next(loan.encoder, PIECE_SIZE - size, &bytes));
    memcpy(tr_tensor_element(&room, (int64_t)size), bytes.data, bytes.size);
    size += bytes.size;
  } while (bytes.size && size < PIECE_SIZE);
  TR_TRY(tr_tensor_view(&room, 0, TR_SHAPE((int64_t)size), &call->outputs[0]));
  if (!bytes.size) return output_index(call, 1, loan.encoder);
  loan.is_kept = true;
  return tr_call_output(call, 1, TR_STRING, TR_SCALAR);
}

// Writes the whole shard as one data file of a checkpoint, and gives its index.
static tr_status_t write_shard(tr_call_t *call) {
  TR_CLEANUP(give_back) loan_t loan = {0};
  TR_TRY(borrow(call, &loan));
  TR_TRY(tr_check_rank(&call->inputs[1], "prefix", 0));
  const int32_t *position = call->state;
  tr_files_t files = tr_files_of(call->context);
  TR_AUTO_TEMP_FILE file = {0};
  TR_TRY(tr_shard_create(&files, tr_tensor_string(&call->inputs[1], 0), position[0], position[1], &file));
  TR_TRY(tr_encoder_drain(loan.encoder, &files, &file));
  TR_TRY(tr_shard_publish(&files, &file));
  return output_index(call, 0, loan.encoder);
}

static tr_status_t create_write(const tr_setup_t *setup, void *state) {
  int64_t shard = tr_attr_int(setup->node, "shard");
  int64_t count = tr_attr_int(setup->node, "shard_count");
  TR_REQUIRE(shard < count && count <= INT32_MAX, "there is no shard %" PRId64 " of %" PRId64, shard, count);
  memcpy(state, (int32_t[]){(int32_t)shard, (int32_t)count}, sizeof(int32_t[2]));
  return TR_OK;
}

static double piece_work(TR_UNUSED const tr_call_t *call) { return PIECE_SIZE; }

typedef struct {
  tr_object_t object;
  tr_mutex_t mutex;  // Guards the rest.
  tr_tensor_t value;
  int64_t filled_count;
} staged_t;

static void destroy_staged(tr_object_t *object) {
  tr_tensor_release(&((staged_t *)object)->value);
  tr_free(object);
}

static const tr_class_t staged_class = {"staged tensor", destroy_staged};

static tr_status_t make_staged(TR_UNUSED const tr_call_t *call, TR_UNUSED const char *name,
                               tr_object_t **out_resource) {
  if (!(*out_resource = (tr_object_t *)TR_NEW(staged_t))) return tr_out_of_memory();
  tr_object_init(*out_resource, &staged_class);
  return TR_OK;
}

static tr_status_t name_staged(const tr_call_t *call, int64_t index, tr_resource_name_t *out_name) {
  tr_str_t parts[] = {tr_tensor_string(&call->inputs[KEY], 0), tr_tensor_string(&call->inputs[NAMES], index),
                      tr_tensor_string(&call->inputs[SLICES], index)};
  out_name->type = &staged_class;
  return make_handle(call, &staged_class, parts, TR_COUNT_OF(parts), &out_name->handle);
}

static tr_status_t stage_locked(tr_call_t *call, staged_t *staged, tr_shape_t shape, int64_t first,
                                const tr_tensor_t *piece) {
  if (first == 0) {
    tr_tensor_release(&staged->value);
    staged->filled_count = 0;
    TR_TRY(tr_tensor_create(tr_call_memory(call), piece->dtype, shape, &staged->value));
  }
  TR_REQUIRE(piece->dtype == staged->value.dtype && first == staged->filled_count &&
                 piece->count <= staged->value.count - first,
             "the piece does not continue its tensor");
  tr_elements_copy(piece->dtype, tr_tensor_element(&staged->value, first), tr_tensor_data(piece), piece->count);
  staged->filled_count += piece->count;
  return TR_OK;
}

static tr_status_t stage(tr_call_t *call) {
  enum { SHAPE = FIRST_TENSOR, FIRST, VALUES };
  for (int i = KEY; i <= SLICES; i++) TR_TRY(tr_check_rank(&call->inputs[i], "each name", 0));
  tr_dims_t shape;
  int64_t first = 0;
  TR_TRY(tr_read_shape(&call->inputs[SHAPE], "shape", &shape));
  TR_TRY(tr_read_int(&call->inputs[FIRST], "first", &first));
  TR_CLEANUP(tr_resource_name_deinit) tr_resource_name_t name = {0};
  TR_TRY(name_staged(call, 0, &name));
  TR_AUTO_RESOURCE staged_t *staged = NULL;
  TR_TRY(tr_resource_open(call, &name, make_staged, &staged));
  tr_lock(&staged->mutex);
  tr_status_t status = stage_locked(call, staged, tr_dims_shape(&shape), first, &call->inputs[VALUES]);
  tr_unlock(&staged->mutex);
  return tr_status_annotate(status, "restoring '%s'", tr_tensor_string(&call->inputs[NAMES], 0).data);
}

static tr_status_t take_one(tr_call_t *call, int index) {
  TR_CLEANUP(tr_resource_name_deinit) tr_resource_name_t name = {0};
  TR_TRY(name_staged(call, index, &name));
  TR_AUTO_RESOURCE staged_t *staged = NULL;
  TR_TRY(tr_resource_open(call, &name, make_staged, &staged));
  tr_status_free(tr_resources_remove(call->context->resources, &name.handle));
  tr_dtype_t dtype = (*(const tr_type_t **)call->state)[index];
  tr_lock(&staged->mutex);
  bool is_whole = staged->value.dtype == dtype && staged->filled_count == staged->value.count;
  if (is_whole) tr_tensor_move(&staged->value, &call->outputs[index]);
  tr_unlock(&staged->mutex);
  if (is_whole) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "the %s values of '%s' have not been sent to this task", tr_dtype_name(dtype),
                  tr_tensor_string(&call->inputs[NAMES], index).data);
}

static tr_status_t take_staged(tr_call_t *call) {
  TR_TRY(check_listing(call, call->output_count));
  for (int i = 0; i < call->output_count; i++) TR_TRY(take_one(call, i));
  return TR_OK;
}

static tr_status_t keep_dtypes(const tr_setup_t *setup, void *state) {
  tr_type_t *dtypes = *(tr_type_t **)state = tr_alloc((size_t)setup->node->output_count);
  if (!dtypes) return tr_out_of_memory();
  memcpy(dtypes, setup->node->output_types, (size_t)setup->node->output_count);
  return TR_OK;
}

static void free_dtypes(void *state) { tr_free(*(tr_type_t **)state); }

#define LISTING "(key: string, tensor_names: string, shape_and_slices: string"

const tr_kernel_def_t tr_relay_kernels[] = {
    {"stateful _HoldShard" LISTING ", tensors: dtypes) -> (); dtypes: list(type) >= 1", .compute = hold},
    {"stateful _NextShardPiece(key: string) -> (bytes: uint8, index: string)", .compute = next_piece,
     .work = piece_work},
    {"stateful _WriteShard(key: string, prefix: string) -> (index: string); shard: int >= 0; shard_count: int >= 1",
     .flags = TR_KERNEL_BLOCKING, .state_size = sizeof(int32_t[2]), .create = create_write, .compute = write_shard},
    // Here the name and the slice are scalars. `values` are the elements from `first` on of a tensor of `shape`.
    {"stateful _StagePiece" LISTING ", shape: int64, first: int64, values: T) -> (); T: type", .compute = stage},
    {"stateful _TakeStaged" LISTING ") -> (tensors: dtypes); dtypes: list(type) >= 1",
     .state_size = sizeof(tr_type_t *), .create = keep_dtypes, .destroy = free_dtypes, .compute = take_staged},
    {0},
};
