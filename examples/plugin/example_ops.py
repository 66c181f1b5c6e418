"""The ops of example_ops.c for TensorFlow's client, which builds only nodes whose ops it knows.

It needs their definitions and no kernels, so they are declared through TensorFlow's C API, with nothing to compile.
"""

import ctypes
from pathlib import Path

import tensorflow as tf

_API = ctypes.CDLL(str(Path(tf.sysconfig.get_lib()) / "libtensorflow_framework.so.2"))
_API.TF_NewOpDefinitionBuilder.restype = _API.TF_NewStatus.restype = ctypes.c_void_p


def declare(name: str, inputs: list[str], outputs: list[str], attrs: list[str], *, stateful: bool = False) -> None:
    """Takes the specs of TensorFlow's REGISTER_OP. The outputs have unknown shapes."""
    builder = ctypes.c_void_p(_API.TF_NewOpDefinitionBuilder(name.encode()))
    for part, specs in [("Input", inputs), ("Output", outputs), ("Attr", attrs)]:
        for spec in specs:
            _API[f"TF_OpDefinitionBuilderAdd{part}"](builder, spec.encode())
    _API.TF_OpDefinitionBuilderSetIsStateful(builder, stateful)
    _API.TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, _API.TF_ShapeInferenceContextSetUnknownShape)
    status = ctypes.c_void_p(_API.TF_NewStatus())
    _API.TF_RegisterOpDefinition(builder, status)
    _API.TF_DeleteStatus(status)


declare("Scale", ["x: float"], ["y: float"], ["factor: float = 2"])
declare("Shout", ["text: string"], ["loud: string"], [])
declare("Delay", ["x: float"], ["y: float"], ["milliseconds: int"], stateful=True)


def _add_node(op: str, value: object, dtype: tf.DType, **attrs: tf.compat.v1.AttrValue) -> tf.Tensor:
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op(op, [tf.convert_to_tensor(value, dtype)], [dtype], attrs=attrs).outputs[0]


def scale(x: object, factor: float) -> tf.Tensor:
    return _add_node("Scale", x, tf.float32, factor=tf.compat.v1.AttrValue(f=factor))


def shout(text: object) -> tf.Tensor:
    return _add_node("Shout", text, tf.string)


def delay(x: object, milliseconds: int) -> tf.Tensor:
    return _add_node("Delay", x, tf.float32, milliseconds=tf.compat.v1.AttrValue(i=milliseconds))
