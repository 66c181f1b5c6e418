"""Tryst's op signatures against TensorFlow's. Which dtypes an op takes is left to the tests of its kernel."""

import re
import subprocess

import tensorflow as tf
from harness import TRYST
from tensorflow.python.framework import op_def_registry

DTYPE_NAMES = {"float16": "half", "float32": "float", "float64": "double"}
SIGNATURE = re.compile(r"(stateful )?(\w+)\((.*?)\) -> \((.*?)\)(?:; (.*))?")
ATTR = re.compile(r"(\w+): (.*?)(?: >= (-?\d+))?(?: = (.*))?")


def dtype_name(number):
    name = tf.as_dtype(number).name
    return DTYPE_NAMES.get(name, name)


def spell_arg(arg):
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}: {'ref ' * arg.is_ref}{count}{arg.type_attr or arg.type_list_attr or dtype_name(arg.type)}"


def spell_default(value):
    match value.WhichOneof("value"):
        case None:
            return None
        case "i" | "b" as kind:
            return str(getattr(value, kind)).lower()
        case "f":
            return f"{value.f:g}"
        case "s":
            return f"'{value.s.decode()}'".replace("\n", r"\n")
        case "type":
            return dtype_name(value.type)
        case "shape":
            return "?" if value.shape.unknown_rank else str([dim.size for dim in value.shape.dim])
        case "list":
            items = [item for _, items in value.list.ListFields() for item in items]
            return f"[{', '.join(f'{item:g}' if isinstance(item, float) else repr(item) for item in items)}]"
    return "..."


def attr_differences(kind, minimum, default, attr):
    choices = set(re.findall(r"'(.*?)'", kind))
    plain_kind = re.sub(r"\{.*\}", "string" if choices else "type", kind)
    if plain_kind != attr.type:
        yield f"is {plain_kind}, not {attr.type}"
    if default != spell_default(attr.default_value):
        yield f"defaults to {default}, not {spell_default(attr.default_value)}"
    allowed = {choice.decode() for choice in attr.allowed_values.list.s}
    if allowed and choices and choices != allowed:
        yield f"takes {sorted(choices)}, not {sorted(allowed)}"
    # TensorFlow checks some bounds in its kernels only, so Tryst may have one where the OpDef has none.
    if attr.has_minimum and int(minimum or 0) != attr.minimum:
        yield f"has the minimum {minimum}, not {attr.minimum}"


def differences(stateful, name, inputs, outputs, attrs):
    op = op_def_registry.get(name)
    if op is None:
        yield "TensorFlow has no such op"
        return
    if bool(stateful) != op.is_stateful:
        yield f"stateful must be {op.is_stateful}"
    for ours, args in [(inputs, op.input_arg), (outputs, op.output_arg)]:
        if ours != (theirs := ", ".join(map(spell_arg, args))):
            yield f"({ours}) must be ({theirs})"
    ours = {match[1]: match.groups()[1:] for match in map(ATTR.fullmatch, attrs.split("; ") if attrs else [])}
    theirs = {attr.name: attr for attr in op.attr}
    # A signature cannot spell a tensor, so a kernel supplies such a default itself.
    optional = {attr.name for attr in op.attr if attr.default_value.HasField("tensor")}
    yield from (f"attr {name} is missing" for name in theirs.keys() - ours.keys() - optional)
    yield from (f"attr {name} is not TensorFlow's" for name in ours.keys() - theirs.keys())
    for name in ours.keys() & theirs.keys():
        yield from (f"attr {name} {text}" for text in attr_differences(*ours[name], theirs[name]))


def test_signatures_are_tensorflows():
    lines = subprocess.check_output([TRYST, "ops", "--signatures"], text=True).splitlines()
    # Ops with a leading underscore are each runtime's own: its passes put them into graphs, and no client does.
    public = [match for match in map(SIGNATURE.fullmatch, lines) if not match[2].startswith("_")]
    assert len(public) > 100
    found = [f"{match[2]}: {text}" for match in public for text in differences(*match.groups())]
    assert not found, "\n".join(found)
