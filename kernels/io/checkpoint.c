// The ops with which Savers and tf.train.Checkpoint write a checkpoint.
#include "kernels/io/checkpoint.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "device/deferred.h"
#include "device/save_hold.h"
#include "io/checkpoint/encoder.h"
#include "kernels/common/files.h"
#include "kernels/common/string_output.h"
#include "kernels/io/family.h"

enum { PREFIX, NAMES, SLICES, FIRST_TENSOR };

tr_status_t tr_check_listing(const tr_call_t *call, int tensor_count) {
  TR_REQUIRE(call->inputs[PREFIX].count == 1, "prefix must be one string, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(&call->inputs[PREFIX]));
  for (int i = NAMES; i <= SLICES; i++) {
    TR_REQUIRE(call->inputs[i].rank == 1 && call->inputs[i].count == tensor_count,
               "%s must be a vector with a string for each of the %d tensors, but has shape %s",
               i == NAMES ? "tensor_names" : "shape_and_slices", tensor_count, TR_TENSOR_SHAPE_TEXT(&call->inputs[i]));
  }
  return TR_OK;
}

// Adds to the number of saves that the step has begun on this task, and gives the number before.
static tr_status_t count_saves(const tr_call_t *call, uint64_t more, uint64_t *out_count) {
  tr_resources_t *of_step;
  TR_TRY(tr_context_step_resources(call->context, &of_step));
  return tr_counter_table_add(tr_resources_counters(of_step), tr_str_hash(tr_str("saves")), more, out_count);
}

typedef struct {
  tr_work_t work;
  tr_call_t *call;
  int first_held;  // The inputs from this one on have not been let go.
} save_t;

static void let_go_of_next(save_t *save) {
  tr_save_let_go(save->call->context->device, &save->call->inputs[save->first_held++]);
}

// Feeds the encoder from a deferred input.
typedef struct {
  tr_element_source_t source;
  const tr_call_t *call;
  const tr_tensor_t *input;
} inflow_t;

static tr_status_t read_inflow(tr_element_source_t *source, int64_t first, tr_tensor_t *out_piece) {
  enum { PIECE_BYTES = 1 << 20 };
  const inflow_t *inflow = (inflow_t *)source;
  const tr_tensor_t *input = inflow->input;
  int64_t count = TR_MIN(input->count - first, (int64_t)(PIECE_BYTES / tr_dtype_size(input->dtype)));
  TR_TRY(tr_tensor_create(tr_call_memory(inflow->call), input->dtype, TR_SHAPE(count), out_piece));
  tr_deferred_t *deferred = tr_deferred_of(input);
  return deferred->read(deferred, &(tr_deferred_read_t){first, out_piece, .cancel = inflow->call->context->cancel});
}

static void destroy_inflow(tr_object_t *object) { tr_free(object); }

static tr_status_t write_input(const tr_call_t *call, const tr_files_t *files, tr_bundle_writer_t *writer, int index) {
  static const tr_class_t type = {"inflow", destroy_inflow};
  tr_bundle_item_t item = {tr_tensor_string(&call->inputs[NAMES], index - FIRST_TENSOR),
                           tr_tensor_string(&call->inputs[SLICES], index - FIRST_TENSOR),
                           .tensor = &call->inputs[index]};
  if (!tr_deferred_of(item.tensor)) return tr_bundle_writer_add(files, writer, &item, 1);
  inflow_t *inflow = TR_NEW(inflow_t);
  if (!inflow) return tr_out_of_memory();
  *inflow = (inflow_t){
      {.dtype = item.tensor->dtype, .shape = tr_tensor_shape(item.tensor), .read = read_inflow, .slice = item.slice},
      call,
      item.tensor};
  tr_object_init(&inflow->source.object, &type);
  tr_status_t status = tr_bundle_writer_add_source(files, writer, item.name, &inflow->source);
  tr_release(&inflow->source.object);
  return status;
}

static tr_status_t write_checkpoint(save_t *save, tr_bundle_writer_t **out_writer) {
  const tr_call_t *call = save->call;
  TR_TRY(tr_check_listing(call, call->input_count - FIRST_TENSOR));
  TR_TRY(count_saves(call, 1, &(uint64_t){0}));
  tr_files_t files = tr_files_of(call->context);
  TR_TRY(tr_bundle_writer_open(&files, tr_tensor_string(&call->inputs[PREFIX], 0), out_writer));
  for (; save->first_held < call->input_count; let_go_of_next(save))
    TR_TRY(write_input(call, &files, *out_writer, save->first_held));
  return tr_bundle_writer_commit(&files, *out_writer);
}

static void run_save(tr_work_t *work) {
  save_t *save = TR_CONTAINER_OF(work, save_t, work);
  tr_bundle_writer_t *writer = NULL;
  tr_status_t status = write_checkpoint(save, &writer);
  while (save->first_held < save->call->input_count) let_go_of_next(save);
  tr_bundle_writer_close(writer);
  save->call->done(save->call, status);
}

// The holds begin at once, since the save may have to wait for a blocking stream.
static void start_save(tr_call_t *call) {
  const tr_device_t *device = call->context->device;
  for (int i = FIRST_TENSOR; i < call->input_count; i++) tr_save_hold(device, &call->inputs[i]);
  save_t *save = call->scratch;
  *save = (save_t){.work.run = run_save, .call = call, .first_held = FIRST_TENSOR};
  tr_streams_submit(device->env->blocking_streams, &save->work);
}

typedef struct {
  bool deletes_old_folders;
  unsigned flags;
} merge_t;

static tr_status_t create_merge(const tr_setup_t *setup, void *state) {
  *(merge_t *)state = (merge_t){tr_attr_bool(setup->node, "delete_old_dirs"),
                                tr_attr_bool(setup->node, "allow_missing_files") ? TR_MERGE_ALLOWS_MISSING : 0};
  return TR_OK;
}

static tr_status_t merge(tr_call_t *call) {
  const merge_t *state = call->state;
  const tr_tensor_t *prefixes = &call->inputs[0];
  TR_REQUIRE(prefixes->rank == 1, "checkpoint_prefixes must be a vector, but has shape %s",
             TR_TENSOR_SHAPE_TEXT(prefixes));
  tr_str_t destination;
  TR_TRY(tr_call_string_input(call, 1, "destination_prefix", &destination));
  tr_files_t files = tr_files_of(call->context);
  uint64_t save_count;
  TR_TRY(count_saves(call, 0, &save_count));
  TR_TRY(tr_bundle_merge(&files, prefixes, destination, state->flags | (save_count ? TR_MERGE_FOLLOWS_SAVES : 0)));
  for (int64_t i = 0; state->deletes_old_folders && i < prefixes->count; i++) {
    tr_path_t path;
    TR_TRY(tr_path_make(tr_tensor_string(prefixes, i), "", &path));
    tr_path_folder(&path, &path);
    tr_files_remove_folder(&files, &path);
  }
  return TR_OK;
}

// With a shard's number this names one file, and without it gives a pattern for all.
static tr_status_t name_shards(tr_call_t *call) {
  tr_str_t base;
  TR_TRY(tr_call_string_input(call, 0, "basename", &base));
  const tr_tensor_t *shard = &call->inputs[1];
  const tr_tensor_t *count = &call->inputs[call->input_count - 1];
  TR_REQUIRE(shard->rank == 0 && count->rank == 0, "shard and num_shards must be scalars");
  TR_AUTO_BUF name = {0};
  tr_buf_append(&name, base.data, base.size);
  if (shard == count) {
    tr_buf_append(&name, "-?????", 6);
  } else {
    tr_buf_printf(&name, "-%05" PRId64, tr_tensor_int(shard, 0));
  }
  tr_buf_printf(&name, "-of-%05" PRId64, tr_tensor_int(count, 0));
  return tr_call_output_string(call, 0, &name);
}

const tr_kernel_def_t tr_checkpoint_kernels[] = {
    {"stateful SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes) -> ()"
     "; dtypes: list(type) >= 1",
     .start = start_save, .scratch_size = sizeof(save_t)},
    {"stateful MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> ()"
     "; delete_old_dirs: bool = true; allow_missing_files: bool = false",
     .flags = TR_KERNEL_BLOCKING, .state_size = sizeof(merge_t), .create = create_merge, .compute = merge},
    {"ShardedFilename(basename: string, shard: int32, num_shards: int32) -> (filename: string)",
     .compute = name_shards},
    {"ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)", .compute = name_shards},
    {0},
};
