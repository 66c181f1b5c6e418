// ArgMax and ArgMin.
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/reduce/family.h"
#include "kernels/reduce/reduce.h"

enum { TILE = 512, BLOCK = 32 };

#define TR_TEMPLATE "kernels/reduce/arg_extreme.inc"
#define TR_EACH (TR_EACH_REALS | TR_EACH_BOOL)
#include "kernels/common/each_dtype.h"

typedef struct {
  const tr_call_t *call;
  tr_axis_view_t view;
  bool wants_largest;
} job_t;

static void search_range(void *context, int64_t begin, int64_t end) {
  static void (*const search[TR_DTYPE_COUNT])(bool, int64_t *, const void *, tr_axis_view_t, int64_t) = {
      TR_ROW_REALS(search), TR_ROW_BOOL(search)};
  const job_t *job = context;
  const tr_tensor_t *input = job->call->inputs;
  tr_tensor_t *output = job->call->outputs;
  tr_axis_view_t view = job->view;
  int64_t found[TILE];
  for (; begin < end; begin += TILE) {
    int64_t count = TR_MIN(TILE, end - begin);
    for (int64_t done = 0, width; done < count; done += width) {
      int64_t column = (begin + done) % view.inner;
      width = TR_MIN(view.inner - column, count - done);
      const char *first = tr_tensor_element(input, (begin + done - column) * view.length + column);
      search[input->dtype](job->wants_largest, found + done, first, view, width);
    }
    tr_convert(TR_ISA_BASELINE, output->dtype, tr_tensor_element(output, begin), TR_INT64, found, count);
  }
}

static tr_status_t find_extremes(tr_call_t *call, bool wants_largest) {
  tr_shape_t shape = tr_tensor_shape(call->inputs);
  int axis;
  TR_TRY(tr_read_axis(&call->inputs[1], shape.rank, "dimension", &axis));
  TR_REQUIRE(shape.dims[axis] > 0, "Reduction axis %d is empty in shape %s", axis, TR_SHAPE_TEXT(shape));
  tr_dims_t kept;
  tr_dims_set(&kept, tr_shape_part(shape, 0, axis));
  TR_TRY(tr_dims_append(&kept, tr_shape_part(shape, axis + 1, shape.rank)));
  TR_TRY(tr_call_output(call, 0, *(tr_dtype_t *)call->state, tr_dims_shape(&kept)));
  job_t job = {call, tr_view_along(shape, axis), wants_largest};
  tr_call_shard(call, call->outputs->count, (double)job.view.length, search_range, &job);
  return TR_OK;
}

static tr_status_t compute_arg_max(tr_call_t *call) { return find_extremes(call, true); }
static tr_status_t compute_arg_min(tr_call_t *call) { return find_extremes(call, false); }

#define ARG_KERNEL(name, function)                                                                 \
  {                                                                                                \
    .signature = name                                                                              \
        "(input: T, dimension: Tidx) -> (output: output_type); T: {reals, bool}; "                 \
        "Tidx: {int16, int32, int64} = int32; output_type: {int16, uint16, int32, int64} = int64", \
    .state_size = sizeof(tr_dtype_t), .create = tr_create_with_output_dtype, .compute = (function) \
  }

const tr_kernel_def_t tr_arg_extreme_kernels[] = {
    ARG_KERNEL("ArgMax", compute_arg_max),
    ARG_KERNEL("ArgMin", compute_arg_min),
    {0},
};
