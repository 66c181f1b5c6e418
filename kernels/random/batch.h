// The parameters of a batch of distributions, and the samples drawn from it. Both are held as doubles.
#pragma once

#include "kernels/random/source.h"

enum { TR_MAX_PARAMETERS = 4 };

// Start from a zeroed one.
typedef struct {
  int64_t size;  // The number of distributions.
  int64_t samples_each;
  tr_tensor_t parameters[TR_MAX_PARAMETERS];  // Each has `size` elements.
  tr_tensor_t samples;                        // It has the output's shape, which ends with that of the parameters.
} tr_batch_t;

void tr_batch_deinit(tr_batch_t *batch);
#define TR_AUTO_BATCH TR_CLEANUP(tr_batch_deinit) tr_batch_t

// Broadcasts the op's last `parameter_count` inputs together. The shape input of an op that is seeded by its attrs
// lacks their dimensions, and that of any other op ends with them.
tr_status_t tr_batch_init(const tr_call_t *call, int parameter_count, tr_batch_t *batch);

static inline void tr_batch_parameters(const tr_batch_t *batch, int64_t index, double out_values[TR_MAX_PARAMETERS]) {
  for (int i = 0; i < TR_MAX_PARAMETERS && tr_tensor_is_set(&batch->parameters[i]); i++) {
    out_values[i] = ((const double *)tr_tensor_data(&batch->parameters[i]))[index];
  }
}

// Makes the op's output of the samples.
tr_status_t tr_batch_output(tr_call_t *call, const tr_batch_t *batch);

double tr_batch_work(const tr_call_t *call);
