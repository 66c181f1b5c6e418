#include "graph/passes/derivatives.h"

#include <stddef.h>
#include <string.h>

#include "base/macros.h"

#define INT32(value) "Cast(" value "; DstT=int32)"
#define IF(condition, value) "SelectV2(" condition ", " value ", 0.0)"
#define AS_X(value) "Cast(" value "; DstT=x)"

// A reduction's result or its gradient, with ones for the reduced dimensions.
#define AXES "FloorMod(" INT32("x1") ", Rank(x0))"
#define KEPT(value) "Reshape(" value ", DynamicStitch(Range(0, Rank(x0), 1), " AXES ", Shape(x0), OnesLike(" AXES ")))"
#define IS_EXTREME AS_X("Equal(x, " KEPT("y") ")")

#define PRODUCT(op, a, b)                                                           \
  {                                                                                 \
    a " ? " op "(x1, g; " a "=" b ", " b "=true) : " op "(g, x1; " b "=!" b ")",    \
        b " ? " op "(g, x0; " a "=true, " b "=" a ") : " op "(x0, g; " a "=!" a ")" \
  }

static const tr_derivative_t derivatives[] = {
    {.ops = " Shape ShapeN Size Rank ZerosLike OnesLike StopGradient Range Floor Ceil Round Rint Sign FloorDiv ArgMax "
            "ArgMin OneHot Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr LogicalNot IsNan "
            "IsInf IsFinite RandomUniform RandomStandardNormal TruncatedNormal BroadcastGradientArgs ConcatOffset "
            "InvertPermutation VariableShape "},
    {" Identity Snapshot CheckNumerics EnsureShape ReadVariableOp ", .of_input = {"g"}},
    {" AddN ", .of_each = "g"},
    {" Cast ", .of_input = {AS_X("g")}},

    {" Neg ", .of_input = {"Neg(g)"}},
    {" Abs ", .of_input = {"Mul(g, Sign(x))"}},
    {" Reciprocal Inv ", .of_input = {"Mul(g, Neg(Square(y)))"}},
    {" Square ", .of_input = {"Mul(g, Mul(x, 2.0))"}},
    {" Sqrt ", .of_input = {"SqrtGrad(y, g)"}},
    {" Rsqrt ", .of_input = {"RsqrtGrad(y, g)"}},
    {" Exp ", .of_input = {"Mul(g, y)"}},
    {" Expm1 ", .of_input = {"Mul(g, Exp(x))"}},
    {" Log ", .of_input = {"Div(g, x)"}},
    {" Log1p ", .of_input = {"Div(g, AddV2(x, 1.0))"}},
    {" Sin ", .of_input = {"Mul(g, Cos(x))"}},
    {" Cos ", .of_input = {"Mul(g, Neg(Sin(x)))"}},
    {" Tan ", .of_input = {"Div(g, Square(Cos(x)))"}},
    {" Asin ", .of_input = {"Mul(g, Rsqrt(Sub(1.0, Square(x))))"}},
    {" Acos ", .of_input = {"Mul(Neg(g), Rsqrt(Sub(1.0, Square(x))))"}},
    {" Atan ", .of_input = {"Div(g, AddV2(Square(x), 1.0))"}},
    {" Sinh ", .of_input = {"Mul(g, Cosh(x))"}},
    {" Cosh ", .of_input = {"Mul(g, Sinh(x))"}},
    {" Tanh ", .of_input = {"TanhGrad(y, g)"}},
    {" Asinh ", .of_input = {"Div(g, Cosh(y))"}},
    {" Acosh ", .of_input = {"Div(g, Sinh(y))"}},
    {" Atanh ", .of_input = {"Div(g, Sub(1.0, Square(x)))"}},
    {" Sigmoid ", .of_input = {"SigmoidGrad(y, g)"}},

    {" Add AddV2 ", .of_input = {"g", "g"}, .broadcasts = true},
    {" Sub ", .of_input = {"g", "Neg(g)"}, .broadcasts = true},
    {" Mul ", .of_input = {"Mul(g, x1)", "Mul(g, x0)"}, .broadcasts = true},
    {" Div RealDiv ", .of_input = {"Div(g, x1)", "Mul(g, Div(Neg(x0), Square(x1)))"}, .broadcasts = true},
    {" DivNoNan ", .of_input = {"DivNoNan(g, x1)", "Mul(g, DivNoNan(Neg(x0), Square(x1)))"}, .broadcasts = true},
    {" Pow ",
     .of_input = {"Mul(g, Mul(x1, Pow(x0, Sub(x1, 1.0))))", "Mul(Mul(g, y), " IF("Greater(x0, 0.0)", "Log(x0)") ")"},
     .broadcasts = true},
    {" SquaredDifference ", .of_input = {"Mul(g, Mul(Sub(x0, x1), 2.0))", "Mul(g, Mul(Sub(x1, x0), 2.0))"},
     .broadcasts = true},
    {" Maximum ", .of_input = {IF("GreaterEqual(x0, x1)", "g"), IF("Less(x0, x1)", "g")}, .broadcasts = true},
    {" Minimum ", .of_input = {IF("LessEqual(x0, x1)", "g"), IF("Greater(x0, x1)", "g")}, .broadcasts = true},
    {" Select ", .of_input = {NULL, "Select(x0, g, ZerosLike(g))", "Select(x0, ZerosLike(g), g)"}},
    {" SelectV2 ", .of_input = {NULL, IF("x0", "g"), "SelectV2(x0, 0.0, g)"}, .broadcasts = true},

    {" Sum ", .of_input = {"BroadcastTo(" KEPT("g") ", Shape(x))"}},
    {" Mean ",
     .of_input = {"BroadcastTo(Div(" KEPT("g") ", " AS_X("FloorDiv(Size(x), Maximum(Size(y), 1))") "), Shape(x))"}},
    {" Max Min ", .of_input = {"Mul(" IS_EXTREME ", Div(" KEPT("g") ", Sum(" IS_EXTREME ", x1; keep_dims=true)))"}},
    {" MatMul ", .of_input = PRODUCT("MatMul", "transpose_a", "transpose_b")},
    {" BatchMatMul BatchMatMulV2 ", .of_input = PRODUCT("BatchMatMulV2", "adj_x", "adj_y"), .broadcasts = true},

    {" Reshape ExpandDims Squeeze ", .of_input = {"Reshape(g, Shape(x))"}},
    {" BroadcastTo ", .of_input = {"g"}, .broadcasts = true},
    {" Fill ", .of_input = {NULL, "g"}, .broadcasts = true},
    {" Transpose ", .of_input = {"Transpose(g, InvertPermutation(x1))"}},
    {" ReverseV2 ", .of_input = {"ReverseV2(g, x1)"}},
    {" Pack ", .of_each = "Unpack(g; num=N).i"},
    {" Unpack ", .of_input = {"Pack(g*)"}},
    {" ConcatV2 ", .of_each = "Slice(g, ConcatOffset(" INT32("xn") ", shapes*).i, Shape(x))"},
    {" Split ", .of_input = {NULL, "ConcatV2(g*, x0)"}},
    {" SplitV ", .of_input = {"ConcatV2(g*, x2)"}},
    {" Slice ", .of_input = {"Pad(g, Pack(" INT32("x1") ", Sub(Sub(Shape(x), Shape(g)), " INT32("x1") "); axis=1))"}},
    {" Pad ", .of_input = {"Slice(g, Unpack(" INT32("x1") "; num=2, axis=1), Shape(x))"}},
    {" StridedSlice ",
     .of_input = {"StridedSliceGrad(Shape(x), " INT32("x1") ", " INT32("x2") ", " INT32("x3") ", g)"}},
    {" Gather ", .of_input = {"UnsortedSegmentSum(g, x1, Gather(Shape(x), 0))"}},
    {" GatherNd ", .of_input = {"ScatterNd(" INT32("x1") ", g, Shape(x))"}},

    {" Relu ", .of_input = {"ReluGrad(g, x)"}},
    {" Relu6 ", .of_input = {"Relu6Grad(g, x)"}},
    {" LeakyRelu ", .of_input = {"LeakyReluGrad(g, x)"}},
    {" Elu ", .of_input = {"EluGrad(g, y)"}},
    {" Selu ", .of_input = {"SeluGrad(g, y)"}},
    {" Softplus ", .of_input = {"SoftplusGrad(g, x)"}},
    {" Softmax ", .of_input = {"Mul(Sub(g, Sum(Mul(g, y), -1; keep_dims=true)), y)"}},
    {" LogSoftmax ", .of_input = {"Sub(g, Mul(Sum(g, -1; keep_dims=true), Exp(y)))"}},
    {" SoftmaxCrossEntropyWithLogits ",
     .of_input = {"Mul(ExpandDims(g, -1), y1)", "Mul(ExpandDims(g, -1), Neg(LogSoftmax(x0)))"}},
    {" L2Loss ", .of_input = {"Mul(g, x)"}},
    {" BiasAdd ", .of_input = {"g", "BiasAddGrad(g)"}},
    {" Conv2D ", .of_input = {"Conv2DBackpropInput(Shape(x), x1, g)", "Conv2DBackpropFilter(x0, Shape(x), g)"}},
    {" MaxPool ", .of_input = {"MaxPoolGrad(x, y, g)"}},
    {" AvgPool ", .of_input = {"AvgPoolGrad(Shape(x), g)"}},
};

const tr_derivative_t *tr_derivative_find(const char *op_name) {
  for (size_t i = 0; i < TR_COUNT_OF(derivatives); i++) {
    for (const char *at = derivatives[i].ops; (at = strstr(at + 1, op_name));) {
      if (at[-1] == ' ' && at[strlen(op_name)] == ' ') return &derivatives[i];
    }
  }
  return NULL;
}
