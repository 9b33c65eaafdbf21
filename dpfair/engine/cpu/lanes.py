"""Sixteen floats as one value in numba code.

A loop over a row of 6 or 32 numbers spends its time starting and ending. With these, such a row is one or two
instructions, and a sum stays in a register. LLVM maps them to whatever vectors the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

# Callers leave out an intrinsic's first argument, which numba's own types do not say.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEXES = ir.VectorType(ir.IntType(32), WIDTH)
_ALIGNMENT = ir.IntType(32)(4)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(None)
    return builder.shuffle_vector(builder.insert_element(empty, value, ir.IntType(32)(0)), empty, _INDEXES(None))


def _call(builder: Any, name: str, returns: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """The address of a flat index, and the mask of the first `count` lanes."""
    count = _repeat(builder, builder.trunc(arguments[2], ir.IntType(32)))
    address = builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())
    return address, builder.icmp_signed("<", _INDEXES(list(range(WIDTH))), count)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` numbers from a flat index of a contiguous float32 array; the other lanes are 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _locate(context, builder, signature, arguments)
        return _call(builder, f"llvm.masked.load.v{WIDTH}f32.p0", _VECTOR, address, _ALIGNMENT, mask, _VECTOR(None))

    return (_LANES(array, types.intp, types.intp), generate) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, mask = _locate(context, builder, signature, arguments)
        _call(builder, f"llvm.masked.store.v{WIDTH}f32.p0", ir.VoidType(), arguments[3], address, _ALIGNMENT, mask)

    return (types.void(array, types.intp, types.intp, _LANES), generate) if _is_flat(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line at a flat index. An index outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 3, 1)))  # read, keep, data

    return types.void(array, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _LANES(types.float32), lambda context, builder, signature, arguments: _repeat(builder, arguments[0])


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), arguments[0], fastmath=("reassoc",))

    return types.float32(_LANES), generate


@intrinsic
def where_positive(_: Any, test: Any, lanes: Any) -> Any:
    """`lanes`, with 0 wherever `test` is 0 or less. A NaN in `test` keeps its lane, so that divergence shows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", arguments[0], _VECTOR(None)), arguments[1], _VECTOR(None))

    return _LANES(_LANES, _LANES), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _LANES if left == right == _LANES else None)
    lower_builtin(operation, _Lanes, _Lanes)(
        lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments, flags=("contract",))
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
