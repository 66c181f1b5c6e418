// Softmax and the losses that are built on it. They take a few rows at a time through the shared loops, so that the
// rows stay in the cache and short ones still fill vectors.
#include "kernels/common/broadcast.h"
#include "kernels/common/convert.h"
#include "kernels/common/outputs.h"
#include "kernels/math/driver.h"
#include "kernels/reduce/family.h"
#include "kernels/reduce/fold.h"

enum { MAX_ROWS = 256, TILE_ELEMENTS = 2048 };

// For floats or doubles.
typedef struct {
  const tr_fold_t *maximum;
  const tr_fold_t *sum;
  tr_elementwise_t subtract, multiply, reciprocal, exp, log, negate;
} softmax_t;

static tr_status_t create_softmax(const tr_setup_t *setup, void *state) {
  softmax_t *ops = state;
  tr_isa_t isa = setup->device->isa;
  tr_dtype_t dtype = tr_working_dtype(tr_attr_dtype(setup->node, "T"));
  ops->maximum = tr_fold_find(isa, TR_MAXIMUM, dtype);
  ops->sum = tr_fold_find(isa, TR_SUM, dtype);
  TR_TRY(tr_elementwise_init(&ops->subtract, isa, "Sub", dtype));
  TR_TRY(tr_elementwise_init(&ops->multiply, isa, "Mul", dtype));
  TR_TRY(tr_elementwise_init(&ops->reciprocal, isa, "Reciprocal", dtype));
  TR_TRY(tr_elementwise_init(&ops->exp, isa, "Exp", dtype));
  TR_TRY(tr_elementwise_init(&ops->log, isa, "Log", dtype));
  return tr_elementwise_init(&ops->negate, isa, "Neg", dtype);
}

typedef struct job job_t;

// A few rows. The pointers are to their places in the job's tensors.
typedef struct {
  const softmax_t *ops;
  int64_t first_row;
  int64_t row_count;
  int64_t length;
  size_t size;  // Of an element.
  char *shifted;
  char *exponentials;
  _Alignas(64) char sums[MAX_ROWS * sizeof(double)];  // Of each row's exponentials.
} tile_t;

// The tensors have the working dtype, and `shifted` may be `logits` or `exponentials`.
struct job {
  const softmax_t *ops;
  void (*finish)(const job_t *job, tile_t *tile);  // Is given `shifted`: the logits less their row's maximum.
  const tr_tensor_t *logits;
  const tr_tensor_t *labels;
  tr_tensor_t *shifted;
  tr_tensor_t *exponentials;
  tr_tensor_t *losses;
};

static void apply_by_row(const tile_t *tile, const tr_elementwise_t *op, char *out, const char *in,
                         const char *values) {
  size_t row_bytes = tile->length * tile->size;
  for (int64_t i = 0; i < tile->row_count; i++) {
    tr_elementwise_apply_scalar(op, out + i * row_bytes, in + i * row_bytes, values + i * tile->size, tile->length);
  }
}

static void exponentiate(tile_t *tile) {
  tr_elementwise_apply(&tile->ops->exp, tile->exponentials, tile->shifted, NULL, tile->row_count * tile->length);
  tile->ops->sum->rows(tile->sums, tile->exponentials, tile->row_count, tile->length);
}

// Turns the exponentials into probabilities.
static void normalize(const tile_t *tile) {
  _Alignas(64) char scales[sizeof tile->sums];
  tr_elementwise_apply(&tile->ops->reciprocal, scales, tile->sums, NULL, tile->row_count);
  apply_by_row(tile, &tile->ops->multiply, tile->exponentials, tile->exponentials, scales);
}

static void take_log_of_sums(tile_t *tile) {
  tr_elementwise_apply(&tile->ops->log, tile->sums, tile->sums, NULL, tile->row_count);
}

static void finish_softmax(TR_UNUSED const job_t *job, tile_t *tile) {
  exponentiate(tile);
  normalize(tile);
}

static void finish_log_softmax(TR_UNUSED const job_t *job, tile_t *tile) {
  exponentiate(tile);
  take_log_of_sums(tile);
  apply_by_row(tile, &tile->ops->subtract, tile->shifted, tile->shifted, tile->sums);
}

static void finish_dense_loss(const job_t *job, tile_t *tile) {
  const softmax_t *ops = job->ops;
  const char *labels = tr_tensor_element(job->labels, tile->first_row * tile->length);
  char *losses = tr_tensor_element(job->losses, tile->first_row);
  int64_t count = tile->row_count * tile->length;
  exponentiate(tile);
  normalize(tile);
  tr_elementwise_apply(&ops->subtract, tile->exponentials, tile->exponentials, labels, count);
  take_log_of_sums(tile);
  apply_by_row(tile, &ops->subtract, tile->shifted, tile->shifted, tile->sums);
  tr_elementwise_apply(&ops->multiply, tile->shifted, tile->shifted, labels, count);
  ops->sum->rows(losses, tile->shifted, tile->row_count, tile->length);
  tr_elementwise_apply(&ops->negate, losses, losses, NULL, tile->row_count);
}

static size_t label_offset(const job_t *job, const tile_t *tile, int64_t row) {
  return (row * tile->length + tr_tensor_int(job->labels, tile->first_row + row)) * tile->size;
}

static void finish_sparse_loss(const job_t *job, tile_t *tile) {
  char *losses = tr_tensor_element(job->losses, tile->first_row);
  for (int64_t i = 0; i < tile->row_count; i++) {
    memcpy(losses + i * tile->size, tile->shifted + label_offset(job, tile, i), tile->size);
  }
  exponentiate(tile);
  normalize(tile);
  take_log_of_sums(tile);
  tr_elementwise_apply(&job->ops->subtract, losses, tile->sums, losses, tile->row_count);
  for (int64_t i = 0; i < tile->row_count; i++) {
    void *probability = tile->exponentials + label_offset(job, tile, i);
    if (tile->size == sizeof(float)) {
      *(float *)probability -= 1;
    } else {
      *(double *)probability -= 1;
    }
  }
}

static int64_t row_length(const tr_tensor_t *tensor) { return tr_tensor_dims(tensor)[tensor->rank - 1]; }

static void run_rows(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  tile_t tile;
  tile.ops = job->ops;
  tile.length = row_length(job->logits);
  tile.size = tr_dtype_size(job->logits->dtype);
  int64_t most_rows = TR_MIN(TILE_ELEMENTS / tile.length + 1, MAX_ROWS);
  for (tile.first_row = begin; tile.first_row < end; tile.first_row += most_rows) {
    int64_t first = tile.first_row * tile.length;
    const char *logits = tr_tensor_element(job->logits, first);
    tile.row_count = TR_MIN(most_rows, end - tile.first_row);
    tile.shifted = tr_tensor_element(job->shifted, first);
    tile.exponentials = tr_tensor_element(job->exponentials, first);
    _Alignas(64) char maxima[sizeof tile.sums];
    job->ops->maximum->rows(maxima, logits, tile.row_count, tile.length);
    apply_by_row(&tile, &job->ops->subtract, tile.shifted, logits, maxima);
    job->finish(job, &tile);
  }
}

static void run_job(const tr_call_t *call, job_t job) {
  if (job.logits->count == 0) return;
  job.ops = call->state;
  int64_t length = row_length(job.logits);
  tr_call_shard(call, job.logits->count / length, 2.0 * (double)length + 15, run_rows, &job);
}

static tr_status_t create_like(const tr_call_t *call, const tr_tensor_t *like, tr_tensor_t *out_tensor) {
  return tr_tensor_create(tr_call_memory(call), like->dtype, tr_tensor_shape(like), out_tensor);
}

static tr_status_t compute_softmax(tr_call_t *call) {
  TR_TRY(tr_check_min_rank(call->inputs, "logits", 1));
  TR_TRY(tr_call_output_like(call, 0, 0));
  run_job(
      call,
      (job_t){
          .finish = finish_softmax, .logits = call->inputs, .shifted = call->outputs, .exponentials = call->outputs});
  return TR_OK;
}

static tr_status_t compute_log_softmax(tr_call_t *call) {
  TR_TRY(tr_check_min_rank(call->inputs, "logits", 1));
  TR_TRY(tr_call_output_like(call, 0, 0));
  TR_AUTO_TENSOR exponentials = {0};
  TR_TRY(create_like(call, call->inputs, &exponentials));
  run_job(call, (job_t){.finish = finish_log_softmax,
                        .logits = call->inputs,
                        .shifted = call->outputs,
                        .exponentials = &exponentials});
  return TR_OK;
}

static tr_status_t stretch(const tr_call_t *call, const tr_tensor_t *tensor, tr_shape_t shape,
                           tr_tensor_t *out_tensor) {
  tr_shape_t own_shape = tr_tensor_shape(tensor);
  if (tr_shape_equal(own_shape, shape)) {
    tr_tensor_share(tensor, out_tensor);
    return TR_OK;
  }
  TR_TRY(tr_tensor_create(tr_call_memory(call), tensor->dtype, shape, out_tensor));
  if (out_tensor->count == 0) return TR_OK;
  tr_broadcast_t broadcast;
  tr_broadcast_init(&broadcast, shape, &own_shape, 1);
  for (int64_t i = 0; i < out_tensor->count; i++) {
    memcpy(tr_tensor_element(out_tensor, i), tr_tensor_element(tensor, tr_broadcast_offset(&broadcast, 0, i)),
           tr_dtype_size(tensor->dtype));
  }
  return TR_OK;
}

static tr_status_t compute_dense_loss(tr_call_t *call) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  TR_TRY(tr_broadcast_shapes(tr_tensor_shape(&call->inputs[0]), tr_tensor_shape(&call->inputs[1]), dims, &shape));
  TR_REQUIRE(shape.rank == 2, "features and labels must broadcast to a matrix, not to %s", TR_SHAPE_TEXT(shape));
  TR_AUTO_TENSOR logits = {0};
  TR_AUTO_TENSOR labels = {0};
  TR_AUTO_TENSOR shifted = {0};
  TR_TRY(stretch(call, &call->inputs[0], shape, &logits));
  TR_TRY(stretch(call, &call->inputs[1], shape, &labels));
  TR_TRY(create_like(call, &logits, &shifted));
  TR_TRY(create_like(call, &logits, &call->outputs[1]));
  TR_TRY(tr_tensor_create_zeros(tr_call_memory(call), logits.dtype, TR_SHAPE(dims[0]), &call->outputs[0]));
  run_job(call, (job_t){NULL, finish_dense_loss, &logits, &labels, &shifted, &call->outputs[1], &call->outputs[0]});
  return TR_OK;
}

static tr_status_t compute_sparse_loss(tr_call_t *call) {
  const tr_tensor_t *logits = &call->inputs[0];
  const tr_tensor_t *labels = &call->inputs[1];
  TR_TRY(tr_check_rank(logits, "features", 2));
  TR_TRY(tr_check_shape(labels, "labels", TR_SHAPE(tr_tensor_dims(logits)[0])));
  int64_t class_count = row_length(logits);
  TR_REQUIRE(class_count > 0, "there must be a class, but features has shape %s", TR_TENSOR_SHAPE_TEXT(logits));
  for (int64_t i = 0; i < labels->count; i++) {
    int64_t label = tr_tensor_int(labels, i);
    TR_REQUIRE(label >= 0 && label < class_count,
               "labels[%" PRId64 "] is %" PRId64 ", which is not in [0, %" PRId64 ")", i, label, class_count);
  }
  TR_TRY(tr_call_output(call, 0, logits->dtype, TR_SHAPE(labels->count)));
  TR_TRY(tr_call_output_like(call, 0, 1));
  tr_tensor_t *gradient = &call->outputs[1];
  run_job(call, (job_t){NULL, finish_sparse_loss, logits, labels, gradient, gradient, &call->outputs[0]});
  return TR_OK;
}

typedef struct {
  tr_status_t (*compute)(tr_call_t *call);
} variant_t;

static tr_status_t compute_in_working_dtype(tr_call_t *call) {
  return tr_compute_widened(call, ((const variant_t *)call->def->data)->compute);
}

static double softmax_work(const tr_call_t *call) { return 8 * (double)call->inputs->count; }
static double dense_loss_work(const tr_call_t *call) { return 12 * tr_broadcast_count(call); }

#define SOFTMAX_KERNEL(signature_text, function, work_function)                                           \
  {                                                                                                       \
    .signature = (signature_text), .data = &(const variant_t){function}, .state_size = sizeof(softmax_t), \
    .create = create_softmax, .compute = compute_in_working_dtype, .work = (work_function)                \
  }

const tr_kernel_def_t tr_softmax_kernels[] = {
    SOFTMAX_KERNEL("Softmax(logits: T) -> (softmax: T); T: {floats}", compute_softmax, softmax_work),
    SOFTMAX_KERNEL("LogSoftmax(logits: T) -> (logsoftmax: T); T: {floats}", compute_log_softmax, softmax_work),
    SOFTMAX_KERNEL("SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T); T: {floats}",
                   compute_dense_loss, dense_loss_work),
    SOFTMAX_KERNEL("SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> (loss: T, backprop: T); "
                   "T: {floats}; Tlabels: {int32, int64} = int64",
                   compute_sparse_loss, softmax_work),
    {0},
};
