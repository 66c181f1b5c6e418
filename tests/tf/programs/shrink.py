"""Makes a failing program small."""

from dataclasses import fields, replace

from .syntax import Loop, Program


def _replaced(items, index, *others):
    return (*items[:index], *others, *items[index + 1 :])


def _simpler_bodies(body):
    for index, statement in enumerate(body):
        yield _replaced(body, index)
        for inner in getattr(statement, "bodies", ())[: 1 if isinstance(statement, Loop) else None]:
            yield _replaced(body, index, *inner)
    for index, statement in enumerate(body):
        for simpler in _simpler(statement):
            yield _replaced(body, index, simpler)


# A process is connected to its cluster with these settings, and the other fields must suit the mode.
_FIXED = {"bodies", "steps", "mode", "is_soft", "optimizes"}


def _simpler(node):
    """Copies of a program, a step or a statement, each with one part removed or set to its default."""
    for index, body in enumerate(getattr(node, "bodies", ())):
        for simpler in _simpler_bodies(body):
            yield replace(node, bodies=_replaced(node.bodies, index, simpler))
    for field in fields(node):
        if field.name not in _FIXED and getattr(node, field.name) != field.default:
            yield replace(node, **{field.name: field.default})
    if isinstance(node, Program):
        yield from _fewer_steps(node)


def _fewer_steps(program):
    for index, step in enumerate(program.steps):
        if len(program.steps) > 1:
            yield replace(program, steps=_replaced(program.steps, index))
        for name in ("fetches", "targets") if len(step.fetches + step.targets) > 1 else ():
            picks = getattr(step, name)
            for position in range(len(picks)):
                simpler = replace(step, **{name: _replaced(picks, position)})
                yield replace(program, steps=_replaced(program.steps, index, simpler))


def shrink(program, fails):
    """Returns a program that `fails`, and that no longer does after any one simplification."""
    passing = set()
    while True:
        for simpler in _simpler(program):
            if simpler not in passing and fails(simpler):
                program = simpler
                break
            passing.add(simpler)
        else:
            return program
