// The kernel behind every Apply* op: reference or resource, dense or sparse. It learns what each input is from the
// names in the op's signature, and its `data` is a tr_formula_t.
#pragma once

#include "kernels/training/formulas.h"

enum { TR_MAX_OPTIMIZER_INPUTS = 12 };

typedef struct {
  tr_formula_t formula;
  tr_formula_fn *apply;
  tr_dtype_t dtype;
  tr_dtype_t working_dtype;
  bool option;
  bool is_sparse;
  int slot_count;
  int gradient_input;  // The indices of a sparse op come next.
  const tr_arg_def_t *arguments;
  int8_t hyperparameter_of_input[TR_MAX_OPTIMIZER_INPUTS];  // Or -1.
} tr_optimizer_t;

tr_status_t tr_optimizer_create(const tr_setup_t *setup, void *state);
tr_status_t tr_optimizer_compute(tr_call_t *call);
