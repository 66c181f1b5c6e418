#include "kernels/training/family.h"
#include "kernels/training/optimizer.h"

static double optimizer_work(const tr_call_t *call) {
  const tr_optimizer_t *optimizer = call->state;
  return 2.0 * optimizer->slot_count * (double)call->inputs[optimizer->gradient_input].count;
}

#define KERNEL(signature, formula)                                                                            \
  {                                                                                                           \
    signature "; use_locking: bool = false", &(const tr_formula_t){formula},                                  \
        .state_size = sizeof(tr_optimizer_t), .create = tr_optimizer_create, .compute = tr_optimizer_compute, \
        .work = optimizer_work                                                                                \
  }

// `slots` is one of the macros below, which spell the variables' inputs for a given type.
#define RESOURCE_FORM(name, slots, inputs, attrs, formula) \
  KERNEL("stateful Resource" name "(" slots("resource") ", " inputs ") -> (); " attrs, formula)
#define BOTH_FORMS(name, slots, inputs, attrs, formula)                             \
  KERNEL(name "(" slots("ref T") ", " inputs ") -> (out: ref T); " attrs, formula), \
      RESOURCE_FORM(name, slots, inputs, attrs, formula)

// The sparse form has indices between the inputs `up_to_gradient` and the `rest`.
#define DENSE_AND_SPARSE(forms, name, slots, up_to_gradient, rest, attrs, formula) \
  forms("Apply" name, slots, up_to_gradient rest, attrs, formula),                 \
      forms("SparseApply" name, slots, up_to_gradient ", indices: Tindices" rest, attrs INDEX_TYPES, formula)

#define VAR(type) "var: " type
#define ACCUM(type) VAR(type) ", accum: " type
#define ADADELTA(type) ACCUM(type) ", accum_update: " type
#define FTRL(type) ACCUM(type) ", linear: " type
#define SUMS(type) VAR(type) ", gradient_accumulator: " type ", gradient_squared_accumulator: " type
#define RMS(type) VAR(type) ", ms: " type ", mom: " type
#define CENTERED(type) VAR(type) ", mg: " type ", ms: " type ", mom: " type
#define MEAN(type) VAR(type) ", m: " type
#define MOMENTS(type) MEAN(type) ", v: " type
#define AMSGRAD(type) MOMENTS(type) ", vhat: " type

#define INDEX_TYPES "; Tindices: {int32, int64}"
#define REAL "T: {floats}"
#define INEXACT "T: {floats, complexes}"
#define NESTEROV INEXACT "; use_nesterov: bool = false"
#define UPDATE_SLOTS INEXACT "; update_slots: bool = true"
#define SCALE_LINEAR REAL "; multiply_linear_by_lr: bool = false"
#define RMS_INPUTS "lr: T, rho: T, momentum: T, epsilon: T, grad: T"
#define ADAM_INPUTS "lr: T, beta1: T, beta2: T, epsilon: T, grad: T"

const tr_kernel_def_t tr_optimizer_kernels[] = {
    BOTH_FORMS("ApplyGradientDescent", VAR, "alpha: T, delta: T", INEXACT, TR_GRADIENT_DESCENT),
    BOTH_FORMS("ApplyProximalGradientDescent", VAR, "alpha: T, l1: T, l2: T, delta: T", REAL,
               TR_PROXIMAL_GRADIENT_DESCENT),
    BOTH_FORMS("SparseApplyProximalGradientDescent", VAR, "alpha: T, l1: T, l2: T, grad: T, indices: Tindices",
               REAL INDEX_TYPES, TR_PROXIMAL_GRADIENT_DESCENT),
    DENSE_AND_SPARSE(BOTH_FORMS, "Momentum", ACCUM, "lr: T, grad: T", ", momentum: T", NESTEROV, TR_MOMENTUM),
    DENSE_AND_SPARSE(RESOURCE_FORM, "KerasMomentum", ACCUM, "lr: T, grad: T", ", momentum: T", NESTEROV,
                     TR_KERAS_MOMENTUM),
    DENSE_AND_SPARSE(BOTH_FORMS, "Adagrad", ACCUM, "lr: T, grad: T", "", UPDATE_SLOTS, TR_ADAGRAD),
    DENSE_AND_SPARSE(BOTH_FORMS, "AdagradV2", ACCUM, "lr: T, epsilon: T, grad: T", "", UPDATE_SLOTS, TR_ADAGRAD),
    DENSE_AND_SPARSE(BOTH_FORMS, "ProximalAdagrad", ACCUM, "lr: T, l1: T, l2: T, grad: T", "", REAL,
                     TR_PROXIMAL_ADAGRAD),
    DENSE_AND_SPARSE(BOTH_FORMS, "AdagradDA", SUMS, "grad: T", ", lr: T, l1: T, l2: T, global_step: int64", REAL,
                     TR_ADAGRAD_DUAL_AVERAGING),
    DENSE_AND_SPARSE(BOTH_FORMS, "Adadelta", ADADELTA, "lr: T, rho: T, epsilon: T, grad: T", "", INEXACT, TR_ADADELTA),
    DENSE_AND_SPARSE(BOTH_FORMS, "Ftrl", FTRL, "grad: T", ", lr: T, l1: T, l2: T, lr_power: T", SCALE_LINEAR, TR_FTRL),
    DENSE_AND_SPARSE(BOTH_FORMS, "FtrlV2", FTRL, "grad: T", ", lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T",
                     SCALE_LINEAR, TR_FTRL),
    DENSE_AND_SPARSE(BOTH_FORMS, "RMSProp", RMS, RMS_INPUTS, "", INEXACT, TR_RMS_PROP),
    DENSE_AND_SPARSE(BOTH_FORMS, "CenteredRMSProp", CENTERED, RMS_INPUTS, "", INEXACT, TR_CENTERED_RMS_PROP),
    BOTH_FORMS("ApplyAdam", MOMENTS, "beta1_power: T, beta2_power: T, " ADAM_INPUTS, NESTEROV, TR_ADAM),
    RESOURCE_FORM("ApplyAdamWithAmsgrad", AMSGRAD, "beta1_power: T, beta2_power: T, " ADAM_INPUTS, REAL, TR_AMSGRAD),
    BOTH_FORMS("ApplyAdaMax", MOMENTS, "beta1_power: T, " ADAM_INPUTS, REAL, TR_ADAMAX),
    BOTH_FORMS("ApplyAddSign", MEAN, "lr: T, alpha: T, sign_decay: T, beta: T, grad: T", REAL, TR_ADD_SIGN),
    BOTH_FORMS("ApplyPowerSign", MEAN, "lr: T, logbase: T, sign_decay: T, beta: T, grad: T", REAL, TR_POWER_SIGN),
    {0},
};
