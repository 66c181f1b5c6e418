// Cumulative sums and products.
#include "kernels/common/outputs.h"
#include "kernels/reduce/family.h"
#include "kernels/reduce/reduce.h"

enum { TILE = 512 };

typedef struct {
  const void *in;
  void *out;  // May be `in`.
  int64_t length;
  int64_t width;
  int64_t step;
  bool is_exclusive;
} columns_t;

typedef void scan_fn(const columns_t *columns);

#define TR_TEMPLATE "kernels/reduce/scan.inc"
#define TR_EACH TR_EACH_NUMBERS
#include "kernels/common/each_dtype.h"

typedef struct {
  scan_fn *by_dtype[TR_DTYPE_COUNT];
  double nanos;
} scans_t;

typedef struct {
  bool is_exclusive;
  bool is_reversed;
} scan_t;

static tr_status_t create_scan(const tr_setup_t *setup, void *state) {
  *(scan_t *)state = (scan_t){tr_attr_bool(setup->node, "exclusive"), tr_attr_bool(setup->node, "reverse")};
  return TR_OK;
}

typedef struct {
  const tr_call_t *call;
  tr_axis_view_t view;
} job_t;

static void scan_range(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  const tr_call_t *call = job->call;
  const scan_t *scan = call->state;
  const scans_t *scans = call->def->data;
  tr_axis_view_t view = job->view;
  while (begin < end) {
    int64_t column = begin % view.inner;
    int64_t first = (begin - column) * view.length + column + (scan->is_reversed ? (view.length - 1) * view.inner : 0);
    columns_t columns = {
        .in = tr_tensor_element(call->inputs, first),
        .out = tr_tensor_element(call->outputs, first),
        .length = view.length,
        .width = TR_MIN(TR_MIN(view.inner - column, end - begin), TILE),
        .step = scan->is_reversed ? -view.inner : view.inner,
        .is_exclusive = scan->is_exclusive,
    };
    scans->by_dtype[call->inputs->dtype](&columns);
    begin += columns.width;
  }
}

static tr_status_t compute_scan(tr_call_t *call) {
  const scans_t *scans = call->def->data;
  int axis;
  TR_TRY(tr_read_axis(&call->inputs[1], call->inputs->rank, "axis", &axis));
  TR_TRY(tr_call_output_like(call, 0, 0));
  if (call->inputs->count == 0) return TR_OK;
  job_t job = {call, tr_view_along(tr_tensor_shape(call->inputs), axis)};
  tr_call_shard(call, job.view.outer * job.view.inner, scans->nanos * (double)job.view.length, scan_range, &job);
  return TR_OK;
}

static double scan_work(const tr_call_t *call) {
  return 4 * ((const scans_t *)call->def->data)->nanos * (double)call->inputs->count;
}

static const scans_t sums = {{TR_ROW_NUMBERS(scan_sums)}, 1};
static const scans_t products = {{TR_ROW_NUMBERS(scan_products)}, 1};
static const scans_t logs = {{TR_ROW_FLOATS(scan_logs)}, 30};

#define SCAN_KERNEL(name, dtypes, scans)                                                                              \
  {                                                                                                                   \
    .signature = name                                                                                                 \
        "(x: T, axis: Tidx) -> (out: T); exclusive: bool = false; reverse: bool = false; "                            \
        "T: {" dtypes "}; Tidx: {int32, int64} = int32",                                                              \
    .data = &(scans), .state_size = sizeof(scan_t), .create = create_scan, .compute = compute_scan, .work = scan_work \
  }

const tr_kernel_def_t tr_scan_kernels[] = {
    SCAN_KERNEL("Cumsum", "numbers", sums),
    SCAN_KERNEL("Cumprod", "numbers", products),
    SCAN_KERNEL("CumulativeLogsumexp", "floats", logs),
    {0},
};
