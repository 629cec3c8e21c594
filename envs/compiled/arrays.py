"""The arrays of several compiled envs, and the one kernel that starts or steps them."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from rlbuf.core.data import Array, Field
from rlbuf.core.errors import EnvError

from .functions import Compiler, Function

START, STEP = range(2)
_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_ARRAYS = "flags rngs states values actions outcomes infos numbers calling"
_SOURCE = """
def play(doing, {names}):
    {borrowing}
    for env in range(len(flags)):
        if flags[env]:
            rng = generator_at(rngs.ctypes.data + env * rngs.strides[0])
            state, info = states[env], infos[env]
            calling[0], outcomes[env, 1], outcomes[env, 2] = doing, 0, 0
            if doing == {START}:
                fill(values[env], {calls[0]}, values.shape[1])
            else:
                action = actions[env]
                fill(outcomes[env], outcome({calls[1]}), 2)
"""
_OUTPUT = """\
            calling[0] = {place}
            if {condition}:
                fill(out{place}[env], {call}, out{place}.shape[1])
"""
_kernels: dict[object, Any] = {}


@intrinsic  # type: ignore[untyped-decorator]
def generator_at(typing: Any, address: Any) -> Any:
    """From its `words_of`."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = context.get_value_type(_GENERATOR)
        return builder.load(builder.inttoptr(given[0], kind.as_pointer()))

    return _GENERATOR(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(typing: Any, array: Any) -> Any:
    """The same array with no owner, whose views then need no counting of references."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.insert_value(given[0], given[0].type.elements[0](None), 0)

    return array(array), emit


def _put(out: Array, at: int, value: object) -> int:
    """Writes a number, an array or a tuple of those from this place on, and gives the next."""
    raise NotImplementedError("only compiled code calls it")


@overload(_put, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _put_by_type(out: Any, at: Any, value: Any) -> Any:
    is_whole = not isinstance(out.dtype, types.Float)

    def one(out: Any, at: Any, value: Any) -> Any:
        if at < len(out):
            out[at] = value
            if is_whole and out[at] != value:
                raise ValueError("it returned a value that its type cannot hold")
        return at + 1

    def each(out: Any, at: Any, value: Any) -> Any:
        for part in value:
            at = _put(out, at, part)
        return at

    def first_and_rest(out: Any, at: Any, value: Any) -> Any:
        return _put(out, _put(out, at, value[0]), value[1:])

    if isinstance(value, types.Number | types.Boolean):
        return one
    if isinstance(value, types.UniTuple | types.List) or getattr(value, "ndim", 0) > 0:
        return each
    if isinstance(value, types.BaseTuple) and len(value):
        return first_and_rest
    return lambda out, at, value: at


@intrinsic  # type: ignore[untyped-decorator]
def outcome(typing: Any, result: Any) -> Any:
    """What `step` returned, if it has the right types."""
    reward, *ends = result if isinstance(result, types.BaseTuple) and len(result) else [None]
    are_flags = all(isinstance(own, types.Boolean | types.Integer) for own in ends)
    if not (isinstance(reward, types.Number | types.Boolean) and are_flags and len(ends) in (1, 2)):
        wanted = "a number and a truth value, as `reward, terminated`"
        raise EnvError(f"step must return {wanted}, and not {result}")
    return result(result), lambda context, builder, signature, given: given[0]


@overload(np.clip)  # type: ignore[untyped-decorator]
def _clip_a_number(a: Any, a_min: Any, a_max: Any) -> Any:
    """numba's own takes only arrays."""

    def clip(a: Any, a_min: Any, a_max: Any) -> Any:
        return min(max(a, a_min), a_max)

    return clip if all(isinstance(own, types.Number) for own in (a, a_min, a_max)) else None


def fill(out: Array, value: object, least: int) -> None:
    raise NotImplementedError("only compiled code calls it")


@overload(fill, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _fill_by_type(out: Any, value: Any, least: Any) -> Any:
    def checked(out: Any, value: Any, least: Any) -> None:
        if not least <= _put(out, 0, value) <= len(out):
            raise ValueError("it returned the wrong count of values")

    return checked


@dataclass(frozen=True)
class Rules:
    """An env's functions, and all that their arrays' forms follow from."""

    start: Function
    step: Function
    outputs: Sequence[tuple[Function, Field]]
    """Those that observe, and last that of any mask, whose field is called `mask`."""
    action: Field
    parameters: Mapping[str, Array]
    info: Sequence[str]
    max_steps: int | None

    def is_like(self, other: "Rules") -> bool:
        """Whether one kernel, on the same arguments, would serve both."""
        are_same = self._functions == other._functions or self._digest == other._digest
        return are_same and self._values == other._values

    @property
    def _functions(self) -> list[Function]:
        return [self.start, self.step, *(own for own, _ in self.outputs)]

    @property
    def _values(self) -> object:
        numbers = {name: (x.dtype, x.shape, x.tobytes()) for name, x in self.parameters.items()}
        return numbers, self.info, self.max_steps

    @functools.cached_property
    def _digest(self) -> str:
        compiler = Compiler()
        for function in self._functions:
            compiler.function(function)
        return compiler.digest

    def given(self, function: Function, *own: str) -> list[str]:
        """The names of the arguments that it takes, besides those that keep their defaults."""
        known, taken = [*own, "rng", *self.parameters], inspect.signature(function).parameters
        for name in (n for n in taken if n not in known and taken[n].default is taken[n].empty):
            problem = f"{function.__name__} takes {name!r}, and may take only these"
            raise EnvError(f"{problem}: {', '.join(known)}. Add it to the parameters")
        return [name for name in taken if name in known]

    @functools.cached_property
    def state(self) -> Array:
        """An example. It holds floats, unless `start` returns an array of something else."""
        values = {"rng": np.random.default_rng(0)} | {n: x[()] for n, x in self.parameters.items()}
        start = getattr(self.start, "py_func", self.start)
        found = start(**{name: values[name] for name in self.given(start)})
        if not isinstance(found, np.ndarray):
            found = np.hstack(
                [np.ravel(own) for own in found] if isinstance(found, tuple | list) else [found]
            ).astype(float)
        if found.dtype.kind not in "biuf" or not found.size:
            raise EnvError(f"start must return the state as numbers, and not {found!r}")
        return np.atleast_1d(found)

    def kernel(self, arguments: tuple[Any, ...]) -> Any:
        compiler, space, calls = (
            Compiler(),
            {"generator_at": generator_at, "fill": fill, "outcome": outcome, "borrowed": borrowed},
            [],
        )
        tables = {
            name: f"table{at}" for at, (name, own) in enumerate(self.parameters.items()) if own.ndim
        }
        texts = {name: tables.get(name, f"numbers[0][{name!r}]") for name in self.parameters}
        roles: list[Any] = [
            (self.start,),
            (self.step, "state", "action", "info"),
            *((own, "state") for own, _ in self.outputs),
        ]
        for place, role in enumerate(roles):
            space[f"function{place}"] = compiler.function(role[0], "state" * (place == STEP))
            given = ", ".join(f"{name}={texts.get(name, name)}" for name in self.given(*role))
            calls.append(f"function{place}({given})")
        names = [*_ARRAYS.split(), *tables.values(), *(f"out{at}" for at in range(2, len(roles)))]
        borrowing = "; ".join(f"{name} = borrowed({name})" for name in names)
        source = _SOURCE.format(
            calls=calls, names=", ".join(names), borrowing=borrowing, START=START
        )
        for place, (_, field) in enumerate(self.outputs, 2):  # a mask may not exist at the end
            condition = "not outcomes[env, 1]" if field.name == "mask" else "True"
            source += _OUTPUT.format(place=place, call=calls[place], condition=condition)
        source += (
            f"    calling[0] = -1  # {[(own.dtype.descr, own.ndim) for own in arguments[1:]]}\n"
        )
        made = compiler.kernel(source, space, self.step)
        compiler.compile(kernel := _kernels.setdefault(compiler.digest, made), arguments)
        return kernel


class Arrays:
    """Each has a row for every env. `play` reads and writes those of the envs that are flagged."""

    def __init__(self, rules: Rules, count: int) -> None:
        def rows(like: Field | Array) -> Array:
            return np.zeros((count, *like.shape), like.dtype)

        self.rules, self.flags, self.calling = rules, np.ones(count, bool), np.full(1, -1)
        self.states, self.actions = rows(rules.state), rows(rules.action)
        self.outputs = [rows(field) for _, field in rules.outputs]
        self.rngs, self.outcomes = np.zeros((count, 9), np.int64), np.zeros((count, 3))
        """The words of its generator; and its reward, terminated and truncated."""
        self.infos = np.zeros((count, len(rules.info) or 1))

    def __getstate__(self) -> dict[str, object]:
        """Without the views, which a copy must take of its own arrays."""
        return {name: own for name, own in vars(self).items() if name not in ("play", "arguments")}

    @functools.cached_property
    def arguments(self) -> tuple[Any, ...]:
        """Of `play`, after `START` or `STEP`."""
        rules, count = self.rules, len(self.flags)
        numbers = {"": np.array(0)} | {
            n: own for n, own in rules.parameters.items() if not own.ndim
        }
        kinds = np.dtype([(name, own.dtype) for name, own in numbers.items()], align=True)
        tables = [own.view() for own in rules.parameters.values() if own.ndim]
        for table in tables:
            table.flags.writeable = False
        infos = self.infos.view([(name, float) for name in rules.info or [""]])[:, 0]
        return (
            self.flags, self.rngs, self.states, self.states.reshape(count, -1), self.actions,
            self.outcomes, infos, np.array([tuple(numbers.values())], kinds), self.calling, *tables,
            *(own.reshape(count, -1) for own in self.outputs),
        )  # fmt: skip

    @functools.cached_property
    def play(self) -> Any:
        return self.rules.kernel((START, *self.arguments))

    def blamed(self, error: Exception) -> str:
        """Of an error that `play` raised."""
        functions, place = self.rules._functions, int(self.calling[0])
        sizes = [self.states[0].size, 2, *(own[0].size for own in self.outputs)]
        wanted = f", and must return {sizes[place]}" * ("wrong count" in str(error))
        cause = str(error) or "an array was unpacked into another count of names"
        return f"in {functions[place].__name__}: {type(error).__name__}: {cause}{wanted}"
