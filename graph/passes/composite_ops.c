#include "graph/passes/composite_ops.h"

#include "graph/passes/composites.h"

#define MKL(op) \
  { "_Mkl" op, .plain = op }
#define NATIVE(op) \
  { "_MklNative" op, .plain = op }
#define NATIVE_FUSED(op) \
  { "_MklNativeFused" op, .plain = "_Fused" op }

#define FLOAT "; T: type = float"
#define WINDOW "; strides: list(int); padding: string; explicit_paddings: list(int) = []"
#define PLANE WINDOW "; data_format: string = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"
#define VOLUME WINDOW "; data_format: string = 'NDHWC'; dilations: list(int) = [1, 1, 1, 1, 1]"
#define STEPS "; fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2"
#define ARGS "; num_args: int >= 0" STEPS
#define POOL_GRADIENT(type) "(orig_input: " type ", orig_output: " type ", grad: T, workspace: uint8) -> (output: T)"
#define NO_WORKSPACE "Cast(0; DstT=uint8)"
#define CENTERED(axes) "Sub(x0, Mean(x0, " axes "; keep_dims=true))"
#define NORMALIZED(axes)                                                                           \
  "Mul(" CENTERED(axes) ", Rsqrt(AddV2(Mean(Square(" CENTERED(axes) "), " axes                     \
                                                                    "; keep_dims=true), Cast(g2; " \
                                                                    "DstT=x))))"

static const tr_composite_t composites[] = {
    {"_UnaryOpsComposition(x: T) -> (y: T); T: type; op_names: list(string)", .formulas = {"g"},
     .steps_attr = "op_names"},
    {"_FusedBatchNormEx(x: T, scale: U, offset: U, mean: U, variance: U, side_input: num_side_inputs*T) -> (y: T, "
     "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U); T: type; U: type; "
     "epsilon: float = 0.0001; exponential_avg_factor: float = 1; num_side_inputs: int >= 0 = 0; "
     "activation_mode: string = 'Identity'; data_format: string = 'NHWC'; is_training: bool = true",
     .formulas = {"FusedBatchNormV3(x0, x1, x2, x3, x4)"}, .steps_attr = "activation_mode", .first_argument = 5},
    {"_FusedConv3D(input: T, filter: T, args: num_args*T) -> (output: T); padding_list: list(int) = []" FLOAT VOLUME
         ARGS,
     .formulas = {"Conv3D(Pad(x0, Reshape(g1, Pack(5, 2))), x1)"}, "padding_list", "Conv3D(x0, x1)", "fused_ops", 2},
    {"_TensorToHashBucketFast(input: T) -> (output: int64); T: type; num_buckets: int",
     .formulas = {"StringToHashBucketFast(AsString(x0))"}},
    // This is no alias of Softmax, because its T has a default, which an eager client leaves out.
    {"_MklSoftmax(logits: T) -> (softmax: T)" FLOAT, .formulas = {"Softmax(x0)"}},
    {"_MklSwish(features: T) -> (activations: T)" FLOAT, .formulas = {"Mul(g, Sigmoid(g))"}},
    {"_MklFusedMish(features: T) -> (activations: T)" FLOAT, .formulas = {"Mul(g, Tanh(Softplus(g)))"}},
    {"_MklLayerNorm(x: T, scale: T, offset: T) -> (y: T); epsilon: float = 0.001" FLOAT,
     .formulas = {"AddV2(Mul(" NORMALIZED("-1") ", x1), x2)"}},
    {"_MklFusedInstanceNorm(x: T, gamma: T, beta: T) -> (y: T); reduction_axes: list(int) >= 1" FLOAT STEPS,
     .formulas = {"AddV2(Mul(" NORMALIZED("g1") ", Reshape(x1, g3)), Reshape(x2, g3))"}, "reduction_axes",
     .steps_attr = "fused_ops", 3},
    {"_MklFusedBatchMatMulV2(x: T, y: T, args: num_args*T) -> (output: T); adj_x: bool = false; adj_y: bool = "
     "false" FLOAT ARGS,
     .formulas = {"BatchMatMulV2(x0, x1)"}, .steps_attr = "fused_ops", 2},
    {"_MklNativeConv2DWithBias(input: T, filter: T, bias: T) -> (output: T)" FLOAT PLANE,
     .formulas = {"BiasAdd(Conv2D(x0, x1), x2)"}},
    {"_MklNativeConv2DBackpropFilterWithBias(input: T, filter_sizes: int32, out_backprop: T) -> (output: T, bias_grad: "
     "T)" FLOAT PLANE,
     .formulas = {"Conv2DBackpropFilter(x0, x1, x2)", "BiasAddGrad(x2)"}},
    {"_MklNativePadWithConv2D(input: T, filter: T, paddings: Tpaddings) -> (output: T); Tpaddings: type = int32" FLOAT
         PLANE,
     .formulas = {"Conv2D(Pad(x0, xn), x1)"}},
    {"_MklNativePadWithFusedConv2D(input: T, filter: T, args: num_args*T, paddings: Tpaddings) -> (output: T); "
     "Tpaddings: type = int32" FLOAT PLANE ARGS,
     .formulas = {"Conv2D(Pad(x0, xn), x1)"}, .steps_attr = "fused_ops", 2},
    {"_MklNativeMaxPool(input: T) -> (output: T, workspace: uint8); ksize: list(int)" FLOAT PLANE,
     .formulas = {"MaxPool(x0)", NO_WORKSPACE}},
    {"_MklNativeMaxPool3D(input: T) -> (output: T, workspace: uint8); ksize: list(int)" FLOAT VOLUME,
     .formulas = {"MaxPool3D(x0)", NO_WORKSPACE}},
    {"_MklNativeMaxPoolGrad" POOL_GRADIENT("T") "; ksize: list(int)" FLOAT PLANE,
     .formulas = {"MaxPoolGrad(x0, x1, x2)"}},
    {"_MklNativeMaxPool3DGrad" POOL_GRADIENT("TInput") "; ksize: list(int); TInput: type = float" FLOAT VOLUME,
     .formulas = {"MaxPool3DGrad(x0, x1, x2)"}},

    // composites.c has special code for the two ParallelConcat ops.
    {.signature = "stateful _ParallelConcatStart() -> (output: dtype); shape: shape; dtype: type"},
    {.signature = "_ParallelConcatUpdate(value: T, update: T) -> (output: T); T: type; loc: int >= 0",
     .formulas = {"g"}},

    {"_HostCast", .plain = "Cast"},
    MKL("BatchMatMul"),
    MKL("BatchMatMulV2"),
    MKL("ConjugateTranspose"),
    MKL("Einsum"),
    MKL("MatMul"),
    MKL("Transpose"),
    NATIVE("AvgPool"),
    NATIVE("AvgPool3D"),
    NATIVE("AvgPool3DGrad"),
    NATIVE("AvgPoolGrad"),
    NATIVE("Conv2D"),
    NATIVE("Conv2DBackpropFilter"),
    NATIVE("Conv2DBackpropInput"),
    NATIVE("Conv3D"),
    NATIVE("Conv3DBackpropFilterV2"),
    NATIVE("Conv3DBackpropInputV2"),
    NATIVE("DepthwiseConv2dNative"),
    NATIVE("DepthwiseConv2dNativeBackpropFilter"),
    NATIVE("DepthwiseConv2dNativeBackpropInput"),
    NATIVE("FusedBatchNorm"),
    NATIVE("FusedBatchNormGrad"),
    NATIVE("FusedBatchNormGradV2"),
    NATIVE("FusedBatchNormGradV3"),
    NATIVE("FusedBatchNormV2"),
    NATIVE("FusedBatchNormV3"),
    NATIVE_FUSED("BatchNormEx"),
    NATIVE_FUSED("Conv2D"),
    NATIVE_FUSED("Conv3D"),
    NATIVE_FUSED("DepthwiseConv2dNative"),
    NATIVE_FUSED("MatMul"),
};

static tr_status_t add_alias(tr_ops_t *ops, const tr_composite_t *composite) {
  const tr_op_t *plain = tr_ops_find(ops, composite->plain);
  if (!plain) return tr_error(TR_INTERNAL, "op '%s' stands for one that is not registered", composite->signature);
  tr_op_t *alias = tr_arena_copy(&ops->arena, plain, sizeof *plain);
  alias->name = composite->signature;
  alias->kernel = composite;
  TR_PUSH(&ops->arena, &ops->all, alias);
  tr_index_add(&ops->by_name, &ops->arena, tr_str(alias->name), ops->all.count - 1);
  return TR_OK;
}

static tr_status_t add_all(void *context) {
  tr_ops_t *ops = context;
  for (const tr_composite_t *composite = composites; composite < composites + TR_COUNT_OF(composites); composite++) {
    TR_TRY(composite->plain ? add_alias(ops, composite) : tr_ops_add(ops, composite->signature, composite));
    ops->all.items[ops->all.count - 1]->role = TR_ROLE_UNKNOWN;
  }
  return TR_OK;
}

tr_status_t tr_ops_add_composites(tr_ops_t *ops) { return tr_arena_guard(&ops->arena, add_all, ops); }
