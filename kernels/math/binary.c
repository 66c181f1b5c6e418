#include "kernels/common/broadcast.h"
#include "kernels/math/driver.h"
#include "kernels/math/family.h"

typedef struct {
  tr_elementwise_t op;
  bool allows_any_shapes;
  bool answer_for_incompatible_shapes;
} equality_t;

static tr_status_t create_equality(const tr_setup_t *setup, void *state) {
  equality_t *equality = state;
  equality->allows_any_shapes = !tr_attr_bool(setup->node, "incompatible_shape_error");
  equality->answer_for_incompatible_shapes = tr_node_is(setup->node, "NotEqual");
  return tr_elementwise_create(setup, &equality->op);
}

static bool shapes_broadcast(const tr_tensor_t *a, const tr_tensor_t *b) {
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape;
  tr_status_t status = tr_broadcast_shapes(tr_tensor_shape(a), tr_tensor_shape(b), dims, &shape);
  bool is_compatible = !status;
  tr_status_free(status);
  return is_compatible;
}

static tr_status_t compute_equality(tr_call_t *call) {
  const equality_t *equality = call->state;
  if (!equality->allows_any_shapes || shapes_broadcast(&call->inputs[0], &call->inputs[1]))
    return tr_binary_compute(call);
  call->outputs[0] = tr_tensor_scalar(TR_BOOL, &equality->answer_for_incompatible_shapes);
  return TR_OK;
}

#define EQUALITY_KERNEL(name)                                                                                      \
  {                                                                                                                \
    .signature = name                                                                                              \
        "(x: T, y: T) -> (z: bool); T: {numbers, quantized, bool, string}; incompatible_shape_error: bool = true", \
    .state_size = sizeof(equality_t), .create = create_equality, .compute = compute_equality,                      \
    .work = tr_elementwise_work                                                                                    \
  }

const tr_kernel_def_t tr_binary_kernels[] = {
    TR_BINARY_KERNEL("AddV2(x: T, y: T) -> (z: T); T: {numbers}"),
    TR_BINARY_KERNEL("Sub(x: T, y: T) -> (z: T); T: {numbers}"),
    TR_BINARY_KERNEL("Mul(x: T, y: T) -> (z: T); T: {numbers}"),
    TR_BINARY_KERNEL("Div(x: T, y: T) -> (z: T); T: {numbers}"),
    TR_BINARY_KERNEL("RealDiv(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("MulNoNan(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("DivNoNan(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("Xdivy(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("Xlogy(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("Xlog1py(x: T, y: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("FloorDiv(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("FloorMod(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("TruncateDiv(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("TruncateMod(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("Mod(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("Maximum(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("Minimum(x: T, y: T) -> (z: T); T: {reals}"),
    TR_BINARY_KERNEL("Pow(x: T, y: T) -> (z: T); T: {floats, signed, complexes}"),
    TR_BINARY_KERNEL("SquaredDifference(x: T, y: T) -> (z: T); T: {floats, signed, complexes}"),
    TR_BINARY_KERNEL("Atan2(y: T, x: T) -> (z: T); T: {floats}"),
    TR_BINARY_KERNEL("NextAfter(x1: T, x2: T) -> (output: T); T: {float, double} = float"),
    TR_BINARY_KERNEL("Complex(real: T, imag: T) -> (out: Tout); T: {float, double} = float; "
                     "Tout: {complexes} = complex64"),
    TR_BINARY_KERNEL("Igamma(a: T, x: T) -> (z: T); T: {floats}"),
    TR_BINARY_KERNEL("Igammac(a: T, x: T) -> (z: T); T: {floats}"),
    TR_BINARY_KERNEL("IgammaGradA(a: T, x: T) -> (z: T); T: {floats}"),
    TR_BINARY_KERNEL("Polygamma(a: T, x: T) -> (z: T); T: {floats}"),
    TR_BINARY_KERNEL("Zeta(x: T, q: T) -> (z: T); T: {floats}"),

    EQUALITY_KERNEL("Equal"),
    EQUALITY_KERNEL("NotEqual"),
    TR_BINARY_KERNEL("Less(x: T, y: T) -> (z: bool); T: {reals}"),
    TR_BINARY_KERNEL("LessEqual(x: T, y: T) -> (z: bool); T: {reals}"),
    TR_BINARY_KERNEL("Greater(x: T, y: T) -> (z: bool); T: {reals}"),
    TR_BINARY_KERNEL("GreaterEqual(x: T, y: T) -> (z: bool); T: {reals}"),
    TR_BINARY_KERNEL("ApproximateEqual(x: T, y: T) -> (z: bool); T: {floats}; tolerance: float = 0.00001",
                     .data = "tolerance"),
    TR_BINARY_KERNEL("LogicalAnd(x: bool, y: bool) -> (z: bool)"),
    TR_BINARY_KERNEL("LogicalOr(x: bool, y: bool) -> (z: bool)"),
    TR_BINARY_KERNEL("BitwiseAnd(x: T, y: T) -> (z: T); T: {ints}"),
    TR_BINARY_KERNEL("BitwiseOr(x: T, y: T) -> (z: T); T: {ints}"),
    TR_BINARY_KERNEL("BitwiseXor(x: T, y: T) -> (z: T); T: {ints}"),
    TR_BINARY_KERNEL("LeftShift(x: T, y: T) -> (z: T); T: {ints}"),
    TR_BINARY_KERNEL("RightShift(x: T, y: T) -> (z: T); T: {ints}"),

    TR_BINARY_KERNEL("TanhGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("SigmoidGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("SqrtGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("RsqrtGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("ReciprocalGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("InvGrad(y: T, dy: T) -> (z: T); T: {floats, complexes}"),
    TR_BINARY_KERNEL("ReluGrad(gradients: T, features: T) -> (backprops: T); T: {reals}"),
    TR_BINARY_KERNEL("Relu6Grad(gradients: T, features: T) -> (backprops: T); T: {reals}"),
    TR_BINARY_KERNEL("SoftplusGrad(gradients: T, features: T) -> (backprops: T); T: {floats}"),
    TR_BINARY_KERNEL("SoftsignGrad(gradients: T, features: T) -> (backprops: T); T: {floats}"),
    TR_BINARY_KERNEL("EluGrad(gradients: T, outputs: T) -> (backprops: T); T: {floats}"),
    TR_BINARY_KERNEL("SeluGrad(gradients: T, outputs: T) -> (backprops: T); T: {floats}"),
    TR_BINARY_KERNEL("LeakyReluGrad(gradients: T, features: T) -> (backprops: T); alpha: float = 0.2; "
                     "T: {floats} = float",
                     .data = "alpha"),
    {0},
};
