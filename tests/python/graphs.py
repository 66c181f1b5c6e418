"""Small graphs as text, which need no TensorFlow."""


def node(name, op, *inputs, device="", **attrs):
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" device: "{device}" {" ".join(fields)} }}\n'


def constant(name, value, **fields):
    return node(name, "Const", dtype="type: DT_INT32", value=f"tensor {{ dtype: DT_INT32 int_val: {value} }}", **fields)


def identity(dtype):
    """Its output is "y", and its input "x"."""
    kind = f"type: DT_{dtype}"
    return (
        node("x", "Placeholder", dtype=kind, shape="shape { unknown_rank: true }") + node("y", "Identity", "x", T=kind)
    ).encode()


_INT = "type: DT_INT32"
_INTS = "list { type: DT_INT32 }"

# "dequeue" waits until "enqueue" has run.
QUEUE = (
    constant("seven", 7)
    + node("queue", "FIFOQueueV2", component_types=_INTS)
    + node("enqueue", "QueueEnqueueV2", "queue", "seven", Tcomponents=_INTS)
    + node("dequeue", "QueueDequeueV2", "queue", component_types=_INTS)
).encode()

# "add" adds "amount", which is 1 unless it is fed, to a variable on the ps.
COUNTER = (
    constant("zero", 0)
    + constant("one", 1)
    + node("amount", "PlaceholderWithDefault", "one", dtype=_INT, shape="shape {}")
    + node("count", "VariableV2", device="/job:ps/task:0", dtype=_INT, shape="shape {}")
    + node("init", "Assign", "count", "zero", T=_INT)
    + node("add", "AssignAdd", "count", "amount", T=_INT)
).encode()

ON_WORKER_1 = constant("five", 5, device="/job:worker/task:1").encode()
