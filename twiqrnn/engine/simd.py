"""A vector of floats for numba, whose own vectoriser gives up on loops this short.

It holds ``WIDTH`` float64, or twice as many float32. ``load`` and ``store`` count in whole vectors
from the start of a C-contiguous array, whatever its shape, and check no bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

from twiqrnn.compiling import compiler

# numba keys its cache by these features, so a cached kernel never meets another width.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 8 if "+avx512f" in _FEATURES.split(",") else 4
kernel = compiler(fastmath={"contract", "reassoc"}, error_model="numpy")

_FLAGS = ("contract", "reassoc")


class _VectorType(types.Type):
    def __init__(self, element: types.Float) -> None:
        self.element, self.single = element, element == types.float32
        self.ir = ir.VectorType(
            ir.FloatType() if self.single else ir.DoubleType(), WIDTH * 64 // element.bitwidth
        )
        super().__init__(f"{element}x{self.ir.count}")

    def __reduce__(self) -> Any:
        return _VectorType, (self.element,)

    def constant(self, value: float) -> ir.Constant:
        return self.ir([value] * self.ir.count)

    def call(self, builder: Any, name: str, result: ir.Type, *args: Any, **options: Any) -> Any:
        """Call one of LLVM's own functions on vectors of this type."""
        kind = ir.FunctionType(result, [arg.type for arg in args])
        name = f"llvm.{name}.v{self.ir.count}f{self.element.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, args, **options)

    def filled(self, context: Any, builder: Any, value: Any, kind: types.Type) -> Any:
        """``value`` as a vector of this type: a number goes in every lane."""
        if kind == self:
            return value
        value = context.cast(builder, value, kind, self.element)
        first = builder.insert_element(self.ir(None), value, cgutils.int32_t(0))
        lanes = ir.VectorType(cgutils.int32_t, self.ir.count)
        return builder.shuffle_vector(first, first, lanes(None))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.ir)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    pointer = _VectorType(signature.args[0].dtype).ir.as_pointer()
    return builder.gep(builder.bitcast(data, pointer), [args[1]])


def _is_block(array: Any) -> bool:
    floats = isinstance(array, types.Array) and array.dtype in (types.float32, types.float64)
    return floats and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Vector number ``index`` of ``array``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return (_VectorType(array.dtype)(array, types.intp), emit) if _is_block(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite vector number ``index`` of ``array``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], address, align=array.dtype.bitwidth // 8)

    if not _is_block(array):
        return None
    return types.void(array, types.intp, _VectorType(array.dtype)), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """``value`` in every lane: of float32 if it is one, and otherwise of float64."""
    vector = _VectorType(value if value == types.float32 else types.float64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return vector.filled(context, builder, args[0], vector.element)

    return vector(vector.element), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = vector.ir.element
        return vector.call(
            builder, "vector.reduce.fadd", number, number(-0.0), args[0], fastmath=_FLAGS
        )

    return vector.element(vector), emit


def _lanewise(build: Callable[..., Any]) -> Any:
    """A function of one vector, whose instructions ``build(builder, type, vector)`` writes."""

    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return build(builder, vector, args[0])

        return vector(vector), emit

    return function


def _power_of_two(builder: Any, kind: _VectorType, exponent: Any) -> Any:
    bits = ir.VectorType(ir.IntType(kind.element.bitwidth), kind.ir.count)
    mantissa, bias = (23, 127) if kind.single else (52, 1023)
    # The sum's lowest bits are the biased exponent.
    shifted = builder.bitcast(builder.fadd(exponent, kind.constant(2.0**mantissa + bias)), bits)
    return builder.bitcast(builder.shl(shifted, bits([mantissa] * bits.count)), kind.ir)


sqrt = _lanewise(lambda builder, kind, x: kind.call(builder, "sqrt", kind.ir, x))
nearest_whole = _lanewise(lambda builder, kind, x: kind.call(builder, "rint", kind.ir, x))
power_of_two = _lanewise(_power_of_two)  # Of whole numbers, in the precision's normal range.


def polynomial(coefficients: Sequence[float], terms_in_float32: int) -> Any:
    """The function Σ coefficients[n] xⁿ of a vector x."""

    def horner(builder: Any, kind: _VectorType, x: Any) -> Any:
        *lower, highest = coefficients[:terms_in_float32] if kind.single else coefficients
        value = kind.constant(highest)
        for coefficient in reversed(lower):
            value = kind.call(builder, "fmuladd", kind.ir, value, x, kind.constant(coefficient))
        return value

    return _lanewise(horner)


def _pairwise(build: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, or of a vector and a number, which takes its precision."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, _VectorType) else b

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = vector.filled(context, builder, args[0], a)
            return build(builder, first, vector.filled(context, builder, args[1], b))

        return vector(a, b), emit

    return function


larger = _pairwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(function: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _pairwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def on_vectors(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(function)
    def choose(a: Any, b: Any) -> Any:
        return on_vectors if isinstance(a, _VectorType) or isinstance(b, _VectorType) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@kernel
def aligned(size: int) -> np.ndarray:
    """``size`` zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + 8)
    start = -(np.intp(room.ctypes.data) // 8) % 8
    return room[start : start + size]


@kernel
def pair(array: np.ndarray, index: int) -> Any:
    """Complex vector number ``index``."""
    return load(array, 2 * index), load(array, 2 * index + 1)


@kernel
def put(array: np.ndarray, index: int, value: Any) -> None:
    """Overwrite complex vector number ``index``."""
    store(array, 2 * index, value[0])
    store(array, 2 * index + 1, value[1])


@kernel
def spread(array: np.ndarray, index: int) -> Any:
    """Complex scalar number ``index``, in every lane."""
    return splat(array[np.uintp(2 * index)]), splat(array[np.uintp(2 * index + 1)])


@kernel
def multiply_add(sums: Any, a: Any, b: Any) -> Any:
    """sums + a b, for complex numbers as pairs of vectors."""
    return sums[0] + a[0] * b[0] - a[1] * b[1], sums[1] + a[0] * b[1] + a[1] * b[0]


@kernel
def dot(a: Any, b: Any) -> Any:
    """Re(a* b), for complex numbers as pairs of vectors."""
    return a[0] * b[0] + a[1] * b[1]
