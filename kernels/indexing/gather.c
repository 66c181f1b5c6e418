// Ops that read slices of a tensor or a variable by index.
#include "kernels/indexing/gather.h"

#include "kernels/common/prefetch.h"
#include "kernels/common/variables.h"
#include "kernels/indexing/rows.h"
#include "kernels/indexing/tables.h"

// The source is a list of tables. Each batch of row numbers is looked up in `tables_per_batch` of them.
typedef struct {
  char *to;
  const char *from;
  const tr_overlay_t *overlay;  // Or NULL.
  const int64_t *rows;
  tr_row_type_t type;
  int64_t table_size;
  int64_t batch_size;
  int64_t tables_per_batch;
} lookup_t;

TR_ALWAYS_INLINE void copy_rows(tr_row_type_t type, const tr_overlay_t *overlay, char *to, const char *table,
                                const int64_t *rows, int64_t count) {
  int64_t distance = tr_prefetch_distance(type.bytes);
  for (int64_t i = 0; type.bytes > 8 && i < TR_MIN(distance, count); i++)
    tr_prefetch_row(table + (size_t)TR_MAX(rows[i], 0) * type.bytes, type.bytes);
  for (int64_t i = 0; i < count; i++, to += type.bytes) {
    if (type.bytes > 8 && i + distance < count) {
      tr_prefetch_row(table + (size_t)TR_MAX(rows[i + distance], 0) * type.bytes, type.bytes);
    }
    if (TR_LIKELY(rows[i] != TR_NO_ROW)) {
      tr_row_copy(type, to, tr_overlay_resolve(overlay, table + (size_t)rows[i] * type.bytes));
    } else {
      memset(to, 0, type.bytes);
    }
  }
}

static void look_up(void *context, int64_t begin, int64_t end) {
  const lookup_t *lookup = context;
  tr_row_type_t type = lookup->type;
  int64_t position = begin % lookup->batch_size;
  for (int64_t table = begin / lookup->batch_size; begin < end; table++, position = 0) {
    int64_t count = TR_MIN(lookup->batch_size - position, end - begin);
    char *to = lookup->to + (size_t)begin * type.bytes;
    const char *from = lookup->from + (size_t)(table * lookup->table_size) * type.bytes;
    const int64_t *rows = lookup->rows + table / lookup->tables_per_batch * lookup->batch_size + position;
    switch (type.holds_objects || lookup->overlay ? 0 : type.bytes) {  // The usual sizes get loops of their own.
      case 4: copy_rows((tr_row_type_t){.bytes = 4}, NULL, to, from, rows, count); break;
      case 8: copy_rows((tr_row_type_t){.bytes = 8}, NULL, to, from, rows, count); break;
      case 16: copy_rows((tr_row_type_t){.bytes = 16}, NULL, to, from, rows, count); break;
      case 32: copy_rows((tr_row_type_t){.bytes = 32}, NULL, to, from, rows, count); break;
      case 64: copy_rows((tr_row_type_t){.bytes = 64}, NULL, to, from, rows, count); break;
      default: copy_rows(type, lookup->overlay, to, from, rows, count);
    }
    begin += count;
  }
}

// Fills an output that is not empty. `lookup` has only its sizes and its overlay so far.
static void run_lookup(const tr_call_t *call, lookup_t *lookup, const tr_tensor_t *params, const tr_tensor_t *rows,
                       int64_t width, tr_tensor_t *output) {
  lookup->to = tr_tensor_data(output);
  lookup->from = tr_tensor_data(params);
  lookup->rows = tr_tensor_data(rows);
  lookup->type = tr_row_type(params->dtype, width);
  tr_call_shard(call, output->count / width, tr_row_nanos(lookup->type), look_up, lookup);
}

tr_status_t tr_gather_overlaid(const tr_call_t *call, const tr_tensor_t *params, const tr_overlay_t *overlay,
                               const tr_tensor_t *indices, int axis, int batch_rank, tr_tensor_t *out_tensor) {
  tr_shape_t source = tr_tensor_shape(params);
  tr_shape_t batch = tr_shape_part(tr_tensor_shape(indices), batch_rank, indices->rank);
  tr_dims_t shape;
  tr_dims_set(&shape, tr_shape_part(source, 0, axis));
  TR_TRY(tr_dims_append(&shape, batch));
  TR_TRY(tr_dims_append(&shape, tr_shape_part(source, axis + 1, source.rank)));
  int64_t count;
  TR_TRY(tr_shape_count(tr_dims_shape(&shape), &count));
  TR_AUTO_TENSOR rows = {0};
  if (count > 0) TR_TRY(tr_rows_of_indices(call, indices, source.dims[axis], &rows));
  TR_TRY(tr_tensor_create(tr_call_memory(call), params->dtype, tr_dims_shape(&shape), out_tensor));
  if (count == 0) return TR_OK;
  lookup_t lookup = {.overlay = overlay,
                     .table_size = source.dims[axis],
                     .batch_size = tr_shape_product(batch, 0, batch.rank),
                     .tables_per_batch = tr_shape_product(source, batch_rank, axis)};
  run_lookup(call, &lookup, params, &rows, tr_shape_product(source, axis + 1, source.rank), out_tensor);
  return TR_OK;
}

typedef struct {
  int64_t batch_dims;
  tr_dtype_t dtype;
  bool ignores_bad_points;
} gather_t;

static tr_status_t create_gather(const tr_setup_t *setup, void *state) {
  gather_t *gather = state;
  if (tr_op_find_attr(setup->node->op, "batch_dims")) gather->batch_dims = tr_attr_int(setup->node, "batch_dims");
  gather->dtype = tr_type_dtype(setup->node->output_types[0]);
  return tr_create_with_index_policy(setup, &gather->ignores_bad_points);
}

// Without an axis input, the axis is the first one after the batch.
static tr_status_t gather_slices(tr_call_t *call, const tr_tensor_t *params, const tr_overlay_t *overlay) {
  const tr_tensor_t *indices = &call->inputs[1];
  int64_t batch_dims = ((const gather_t *)call->state)->batch_dims;
  TR_REQUIRE(batch_dims >= -indices->rank && batch_dims <= indices->rank,
             "batch_dims is %" PRId64 ", but indices has shape %s", batch_dims, TR_TENSOR_SHAPE_TEXT(indices));
  int batch_rank = (int)(batch_dims < 0 ? batch_dims + indices->rank : batch_dims);
  TR_TRY(tr_check_min_rank(params, "params", batch_rank + 1));
  int axis = batch_rank;
  if (call->input_count > 2) TR_TRY(tr_read_axis(&call->inputs[2], params->rank, "axis", &axis));
  TR_REQUIRE(axis >= batch_rank, "axis %d is one of the %d batch dimensions", axis, batch_rank);
  for (int i = 0; i < batch_rank; i++) {
    TR_REQUIRE(tr_tensor_dims(params)[i] == tr_tensor_dims(indices)[i],
               "params of shape %s and indices of shape %s differ in batch dimension %d", TR_TENSOR_SHAPE_TEXT(params),
               TR_TENSOR_SHAPE_TEXT(indices), i);
  }
  return tr_gather_overlaid(call, params, overlay, indices, axis, batch_rank, &call->outputs[0]);
}

static tr_status_t gather_points(tr_call_t *call, const tr_tensor_t *params, const tr_overlay_t *overlay) {
  const tr_tensor_t *indices = &call->inputs[1];
  TR_TRY(tr_check_min_rank(params, "params", 1));
  TR_TRY(tr_check_min_rank(indices, "indices", 1));
  tr_shape_t source = tr_tensor_shape(params);
  int64_t depth = tr_tensor_dims(indices)[indices->rank - 1];
  TR_REQUIRE(depth <= source.rank, "indices of shape %s are too long for params of shape %s",
             TR_TENSOR_SHAPE_TEXT(indices), TR_SHAPE_TEXT(source));
  tr_dims_t shape;
  tr_dims_set(&shape, tr_shape_part(tr_tensor_shape(indices), 0, indices->rank - 1));
  int64_t count = tr_shape_product(tr_dims_shape(&shape), 0, shape.rank);
  TR_TRY(tr_dims_append(&shape, tr_shape_part(source, (int)depth, source.rank)));
  TR_TRY(tr_call_output(call, 0, params->dtype, tr_dims_shape(&shape)));
  if (count == 0) return TR_OK;
  TR_REQUIRE(params->count > 0, "cannot gather from empty params of shape %s", TR_SHAPE_TEXT(source));
  TR_AUTO_TENSOR rows = {0};
  TR_TRY(tr_rows_of_points(call, indices, count, source, (int)depth,
                           ((const gather_t *)call->state)->ignores_bad_points, &rows));
  lookup_t lookup = {.overlay = overlay, .batch_size = count, .tables_per_batch = 1};
  run_lookup(call, &lookup, params, &rows, tr_shape_product(source, (int)depth, source.rank), &call->outputs[0]);
  return TR_OK;
}

static double slices_work(const tr_call_t *call, const tr_tensor_t *params) {
  if (params->count == 0 || params->rank == 0) return 0;
  int64_t axis = call->input_count > 2 && call->inputs[2].count == 1 ? tr_tensor_int(&call->inputs[2], 0) : 0;
  if (axis < 0) axis += params->rank;
  if (axis < 0 || axis >= params->rank) return 0;
  return (double)call->inputs[1].count * (double)params->count / (double)tr_tensor_dims(params)[axis];
}

static double points_work(const tr_call_t *call, const tr_tensor_t *params) {
  tr_shape_t source = tr_tensor_shape(params);
  tr_shape_t indices = tr_tensor_shape(&call->inputs[1]);
  if (indices.rank == 0 || indices.dims[indices.rank - 1] > source.rank) return 0;
  int depth = (int)indices.dims[indices.rank - 1];
  return (double)tr_shape_product(indices, 0, indices.rank - 1) *
         (depth + (double)tr_shape_product(source, depth, source.rank));
}

typedef struct {
  tr_status_t (*gather)(tr_call_t *call, const tr_tensor_t *params, const tr_overlay_t *overlay);
  double (*work)(const tr_call_t *call, const tr_tensor_t *params);
} form_t;

static const form_t slices = {gather_slices, slices_work};
static const form_t points = {gather_points, points_work};

// A point without coordinates stands for the whole variable, which an overlay's rows cannot give in one piece.
static bool takes_whole(const form_t *form, const tr_tensor_t *indices) { return form == &points && !indices->count; }

static tr_status_t from_variable(tr_call_t *call) {
  const form_t *form = call->def->data;
  TR_AUTO_UNLOCK locked = {0};
  TR_TRY(tr_variables_lock_to_read(call, 0, 1, ((const gather_t *)call->state)->dtype, &locked));
  const tr_tensor_t *params = tr_locked_value(&locked, 0);
  double work = form->work(call, params);
  TR_TRY(tr_call_expect(call, &locked.locks, work * 0.1 * tr_dtype_size(params->dtype)));
  if (work > 0 && tr_locked_overlay(&locked, 0) && takes_whole(form, &call->inputs[1])) {
    TR_TRY(tr_call_fold_overlay(call, &locked.locks, locked.variables[0]));
  }
  return form->gather(call, params, tr_locked_overlay(&locked, 0));
}

static tr_status_t from_tensor(tr_call_t *call) {
  if (call->inputs[0].flags & TR_TENSOR_REFERENCE) return from_variable(call);
  return ((const form_t *)call->def->data)->gather(call, &call->inputs[0], NULL);
}

static double tensor_work(const tr_call_t *call) {
  return ((const form_t *)call->def->data)->work(call, &call->inputs[0]);
}

// The variable's shape cannot be seen without its lock.
static double variable_work(const tr_call_t *call) { return (double)call->inputs[1].count * TR_TYPICAL_ROW_WIDTH; }

#define GATHER(form) .data = &(form), .state_size = sizeof(gather_t), .create = create_gather
#define OF_TENSOR .flags = TR_KERNEL_READS_IN_PLACE, .compute = from_tensor, .work = tensor_work

const tr_kernel_def_t tr_gather_kernels[] = {
    {"Gather(params: Tparams, indices: Tindices) -> (output: Tparams); validate_indices: bool = true; Tparams: type; "
     "Tindices: {int32, int64}",
     GATHER(slices), OF_TENSOR},
    {"GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams); batch_dims: int = 0; "
     "Tparams: type; Tindices: {int16, int32, int64}; Taxis: {int32, int64}",
     GATHER(slices), OF_TENSOR},
    {"GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams); Tparams: type; "
     "Tindices: {int16, int32, int64}; bad_indices_policy: string = ''",
     GATHER(points), OF_TENSOR},
    {"stateful ResourceGather(resource: resource, indices: Tindices) -> (output: dtype); batch_dims: int = 0; "
     "validate_indices: bool = true; dtype: type; Tindices: {int32, int64}",
     GATHER(slices), .compute = from_variable, .work = variable_work},
    {"stateful ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype); dtype: type; "
     "Tindices: {int32, int64}",
     GATHER(points), .compute = from_variable, .work = variable_work},
    {0},
};
