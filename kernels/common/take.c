#include "kernels/common/take.h"

#include "kernels/common/arguments.h"

typedef struct {
  char *to;
  const char *from;
  const char *filler;
  const int64_t *positions;
  size_t row_bytes;
} job_t;

TR_ALWAYS_INLINE void take_sized(job_t job, size_t size, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i++) {
    char *to = job.to + (size_t)i * size;
    if (job.positions[i] >= 0) {
      memcpy(to, job.from + (size_t)job.positions[i] * size, size);
    } else if (job.filler) {
      memcpy(to, job.filler, size);
    } else {
      memset(to, 0, size);
    }
  }
}

static void take_range(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  switch (job->row_bytes) {
    case 4: take_sized(*job, 4, begin, end); break;
    case 8: take_sized(*job, 8, begin, end); break;
    case 16: take_sized(*job, 16, begin, end); break;
    default: take_sized(*job, job->row_bytes, begin, end);
  }
}

tr_status_t tr_take_rows(const tr_call_t *call, const tr_tensor_t *source, const int64_t *positions, int64_t count,
                         const tr_tensor_t *filler, tr_tensor_t *out_tensor) {
  tr_dims_t shape;
  tr_dims_set(&shape, tr_tensor_shape(source));
  shape.dims[0] = count;
  TR_TRY(tr_tensor_create(tr_call_memory(call), source->dtype, tr_dims_shape(&shape), out_tensor));
  if (out_tensor->count == 0) return TR_OK;
  job_t job = {tr_tensor_data(out_tensor), tr_tensor_data(source), filler ? tr_tensor_data(filler) : NULL, positions,
               tr_tensor_bytes(out_tensor) / (size_t)count};
  tr_call_shard(call, count, 1 + (double)job.row_bytes / 10, take_range, &job);
  tr_elements_retain_all(out_tensor);
  return TR_OK;
}
