"""Sixteen floats as one value inside numba kernels.

The search's loops are too short for the automatic vectoriser, whose set-up costs more than they
do. These are plain LLVM vectors, which LLVM maps to whatever the processor has. They take
``+ - * /``, with a scalar or narrower floats on the right too, and a product may fuse with a sum.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


def padded(length: int) -> int:
    """Round up to whole tiles of `WIDTH`."""
    return -(-length // WIDTH) * WIDTH


def aligned(*shape: int, dtype: type = np.float64) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    size = math.prod(shape)
    buffer: np.ndarray = np.empty(size + WIDTH, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


class Lanes(types.Type):
    """The numba type of `WIDTH` floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value if given == lanes else builder.fpext(value, context.get_value_type(lanes))
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _call(builder: Any, name: str, returns: Any, value: Any, **options: Any) -> Any:
    shape = ir.FunctionType(returns, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, name), [value], **options
    )


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def typer(context: Any) -> Callable[[Any, Any], Any]:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(function, Lanes, types.Any)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _broadcast(context, builder, args[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(args[0], right, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at `array[index]`; under NUMBA_BOUNDSCHECK, check the last lane too."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, args[1]) if is_tuple else [args[1]]
    for offset in (WIDTH - 1, 0):
        shifted = [*index[:-1], builder.add(index[-1], index[-1].type(offset))]
        pointer = cgutils.get_item_pointer(
            context, builder, array_type, array, shifted, boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read `WIDTH` neighbours along the last axis, of an array in C order only."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (Lanes(array.dtype)(array, index), lower) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write `WIDTH` neighbours along the last axis, rounding if the array is narrower."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[2]
        if lanes.dtype != array.dtype:
            value = builder.fptrunc(value, context.get_value_type(Lanes(array.dtype)))
        builder.store(value, _address(context, builder, signature, args), align=4)

    return types.none(array, index, lanes), lower


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Repeat a float in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[0], value, signature.return_type)

    return Lanes(value)(value), lower


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """Return the larger in each lane, and `right` where `left` is NaN."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _broadcast(context, builder, args[1], right, left)
        return builder.select(builder.fcmp_ordered(">", args[0], other), args[0], other)

    return left(left, right), lower


@intrinsic
def smaller(typing: Any, left: Any, right: Any) -> Any:
    """Return the smaller in each lane, and `right` where `left` is NaN."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _broadcast(context, builder, args[1], right, left)
        return builder.select(builder.fcmp_ordered("<", args[0], other), args[0], other)

    return left(left, right), lower


@intrinsic
def only_above(typing: Any, lanes: Any, least: Any) -> Any:
    """Turn the lanes that are not above `least` into NaN."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(
            ">", args[0], _broadcast(context, builder, args[1], least, lanes)
        )
        return builder.select(above, args[0], args[0].type([np.nan] * WIDTH))

    return lanes(lanes, least), lower


@intrinsic
def greatest(typing: Any, lanes: Any) -> Any:
    """Return the largest lane; none may be NaN."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{WIDTH}f{lanes.dtype.bitwidth}"
        return _call(builder, name, args[0].type.element, args[0], fastmath=["nnan"])

    return lanes.dtype(lanes), lower


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    """Return the square root of each lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{WIDTH}f{lanes.dtype.bitwidth}", args[0].type, args[0])

    return lanes(lanes), lower


@intrinsic
def at_least(typing: Any, left: Any, right: Any) -> Any:
    """Return a bit for each lane where `left >= right`; NaN sets none."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _broadcast(context, builder, args[1], right, left)
        bits = builder.bitcast(builder.fcmp_ordered(">=", args[0], other), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), lower


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the first lane that `at_least` marked."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), lower


@intrinsic
def is_raised(typing: Any, flag: Any) -> Any:
    """Read a flag that another thread sets, in a way that cannot be moved out of a loop."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(flag)(context, builder, args[0]).data
        return cgutils.is_not_null(builder, builder.load_atomic(data, "monotonic", 8))

    return types.boolean(flag), lower
