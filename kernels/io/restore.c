// RestoreV2. It verifies all its tensors before it gives any. A large one that only goes into a variable is given as a
// deferred tensor (device/deferred.h), which the assignment then reads a second time, in place.
#include "base/alloc.h"
#include "device/deferred.h"
#include "graph/passes/checkpoints.h"
#include "io/checkpoint/stored.h"
#include "kernels/common/files.h"
#include "kernels/io/checkpoint.h"
#include "kernels/io/family.h"

enum { PREFIX, NAMES, SLICES };
enum { MAX_ATTEMPTS = 16, MAX_SHARE_OF_COPIES = 10 };

typedef struct {
  tr_dtype_t dtype;
  tr_deferral_t deferral;
} output_t;

static tr_status_t create_restore(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  output_t *outputs = *(output_t **)state = tr_alloc_array((size_t)node->output_count, sizeof *outputs);
  if (!outputs) return tr_out_of_memory();
  const tr_attr_list_t *deferrals = tr_attr_list(node, TR_DEFERRALS_ATTR);
  for (size_t i = 0; i < (size_t)node->output_count; i++)
    outputs[i] =
        (output_t){node->output_types[i], i < deferrals->n_i ? (tr_deferral_t)deferrals->i[i] : TR_DEFER_NEVER};
  return TR_OK;
}

static void destroy_restore(void *state) { tr_free(*(output_t **)state); }

typedef struct {
  tr_deferred_t deferred;
  tr_stored_t *stored;
  tr_streams_t *streams;
} in_file_t;

static tr_status_t read_from_file(tr_deferred_t *deferred, tr_deferred_read_t *read) {
  const in_file_t *in_file = (in_file_t *)deferred;
  return tr_stored_read(in_file->stored, read->first, read->target, in_file->streams, read->cancel, &read->has_written);
}

static void close_files(tr_deferred_t *deferred) { tr_stored_destroy(((in_file_t *)deferred)->stored); }

// Takes `*stored`.
static tr_status_t defer(tr_stored_t **stored, tr_dtype_t dtype, tr_streams_t *streams, tr_tensor_t *out_tensor) {
  in_file_t *in_file = TR_NEW(in_file_t);
  if (!in_file) return tr_out_of_memory();
  *in_file = (in_file_t){{.read = read_from_file, .deinit = close_files}, *stored, streams};
  *stored = NULL;
  return tr_deferred_wrap(&in_file->deferred, dtype, tr_stored_shape(in_file->stored), out_tensor);
}

static size_t size_of(const tr_stored_t *stored, tr_dtype_t dtype) {
  tr_shape_t shape = tr_stored_shape(stored);
  return (size_t)tr_shape_product(shape, 0, shape.rank) * tr_dtype_size(dtype);
}

// Reads the small tensors, and finds the others. Gives their total size.
static tr_status_t locate_all(tr_call_t *call, tr_bundle_reader_t *reader, tr_stored_t **stored, size_t *out_size) {
  const output_t *outputs = *(output_t **)call->state;
  for (int i = 0; i < call->output_count; i++) {
    tr_str_t name = tr_tensor_string(&call->inputs[NAMES], i), slice = tr_tensor_string(&call->inputs[SLICES], i);
    TR_TRY(tr_bundle_locate(reader, name, slice, outputs[i].dtype, TR_MIN_DEFERRED_BYTES, &stored[i]));
    if (stored[i]) {
      *out_size += size_of(stored[i], outputs[i].dtype);
    } else {
      TR_TRY(tr_bundle_read(reader, name, slice, outputs[i].dtype, &call->outputs[i]));
    }
  }
  return TR_OK;
}

static tr_status_t read_all(tr_call_t *call, tr_bundle_reader_t *reader, tr_stored_t **stored) {
  const output_t *outputs = *(output_t **)call->state;
  size_t held_size = tr_memory_in_use(tr_call_memory(call)), size = 0;
  TR_TRY(locate_all(call, reader, stored, &size));
  // A task that holds next to nothing, as after a restart, has no variables to overwrite. One pass then does.
  tr_deferral_t least_deferred = held_size <= size / MAX_SHARE_OF_COPIES ? TR_DEFER_ALWAYS : TR_DEFER_IF_USEFUL;
  for (int i = 0; i < call->output_count; i++) {
    if (stored[i] &&
        (outputs[i].deferral < least_deferred || size_of(stored[i], outputs[i].dtype) < TR_MIN_DEFERRED_BYTES))
      TR_TRY(tr_call_output(call, i, outputs[i].dtype, tr_stored_shape(stored[i])));
  }
  tr_streams_t *streams = call->context->device->env->blocking_streams;
  TR_TRY(tr_stored_scan(stored, call->outputs, call->output_count, streams, call->context->cancel));
  for (int i = 0; i < call->output_count; i++) {
    if (!tr_tensor_is_set(&call->outputs[i])) TR_TRY(defer(&stored[i], outputs[i].dtype, streams, &call->outputs[i]));
  }
  return TR_OK;
}

static tr_status_t try_restore(tr_call_t *call, bool *out_was_replaced) {
  TR_AUTO_FREE tr_stored_t **stored = tr_alloc_array((size_t)call->output_count, sizeof(tr_stored_t *));
  if (!stored) return tr_out_of_memory();
  tr_files_t files = tr_files_of(call->context);
  tr_bundle_reader_t *reader;
  tr_status_t status = tr_bundle_open(&files, tr_tensor_string(&call->inputs[PREFIX], 0), &reader);
  if (!status) status = read_all(call, reader, stored);
  *out_was_replaced = status && reader && tr_bundle_is_outdated(reader);
  tr_bundle_close(reader);
  for (int i = 0; i < call->output_count; i++) {
    tr_stored_destroy(stored[i]);
    if (status) tr_tensor_release(&call->outputs[i]);
  }
  return status;
}

// A restore that a save has cut across starts again, so that a sound checkpoint is not reported as damaged.
static tr_status_t restore(tr_call_t *call) {
  TR_TRY(tr_check_listing(call, call->output_count));
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    bool was_replaced = false;
    tr_status_t status = try_restore(call, &was_replaced);
    if (!was_replaced) return status;
    tr_status_free(status);
  }
  return tr_error(TR_ABORTED, "saves keep replacing '%.*s' faster than it can be read",
                  TR_STR_ARGS(tr_tensor_string(&call->inputs[PREFIX], 0)));
}

const tr_kernel_def_t tr_restore_kernels[] = {
    {"stateful RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> (tensors: dtypes)"
     "; dtypes: list(type) >= 1",
     .flags = TR_KERNEL_BLOCKING, .state_size = sizeof(output_t *), .create = create_restore,
     .destroy = destroy_restore, .compute = restore},
    {0},
};
