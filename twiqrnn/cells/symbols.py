"""Stand-ins for numbers that record the arithmetic done on them."""

import numbers
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from twiqrnn.cells.formulas import FUNCTIONS, OPERATORS, Node
from twiqrnn.errors import InputError

# Where PennyLane builds a Hamiltonian, it asks whether a coefficient is 1 or about 0, only to save
# a factor or a term. "No" is a safe answer to that for every value.
_SIMPLIFYING_MODULES = ("pennylane.ops.functions.dot", "pennylane.pauli.pauli_arithmetic")


def real(value: complex) -> float:
    """An angle as a float."""
    if value.imag:
        raise InputError(f"a cell must be unitary, so its angles must be real; got {value}")
    return float(value.real)


def is_symbolic(value: Any) -> bool:
    """Whether a number or an array depends on ``x`` or ``theta``."""
    return np.asarray(value).dtype == object


class Recorder:
    """A growing graph of nodes, in which equal nodes stand once."""

    def __init__(self) -> None:
        self.positions: dict[Node, int] = {}

    def record(self, *node: Any) -> "Symbol":
        """Add a node and return its symbol."""
        return Symbol(self, self.positions.setdefault(node, len(self.positions)))

    def symbol(self, value: Any) -> "Symbol":
        """The symbol for a symbol, a real number or an array that holds one of them."""
        value = np.asarray(value).item()
        if isinstance(value, Symbol):
            return value
        if isinstance(value, ComplexSymbol):
            return self.record("mul", value.symbol.position, self.symbol(value.factor).position)
        return self.record("const", real(value))

    def array(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """An array of fresh leaves."""
        leaves = [self.record(name, index) for index in range(int(np.prod(shape)))]
        return np.array(leaves, dtype=object).reshape(shape)


class Symbol:
    """One real number that depends on ``x`` or ``theta``."""

    ndim = 0
    shape = ()

    def __init__(self, recorder: Recorder, position: int) -> None:
        self.recorder, self.position = recorder, position

    def __neg__(self) -> "Symbol":
        return self.recorder.record("mul", self.position, self.recorder.symbol(-1).position)

    def __pos__(self) -> "Symbol":
        return self

    def __deepcopy__(self, memo: Any) -> "Symbol":
        return self

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError(
            "the cell's gates depend on the values of x or theta (it compares one, or turns one "
            "into a Python number). A cell must queue the same gates for every input, and "
            "compute its angles with arithmetic and qml.math or NumPy functions"
        )

    def _is_special(self, _: Any) -> bool:
        asker = sys._getframe(1).f_globals.get("__name__")
        return False if asker in _SIMPLIFYING_MODULES else self._refuse()

    __bool__ = __float__ = __int__ = __complex__ = _refuse
    __lt__ = __gt__ = __ge__ = __ne__ = _refuse
    __eq__ = __le__ = _is_special
    __hash__ = object.__hash__


class ComplexSymbol:
    """A symbol times a complex number, as in the exponent of ``qml.evolve``."""

    ndim = 0
    shape = ()

    def __init__(self, symbol: Symbol, factor: complex) -> None:
        self.symbol, self.factor = symbol, factor

    @property
    def real(self) -> Any:
        """The real part, by which PennyLane tells that an exponential is unitary."""
        return ComplexSymbol(self.symbol, self.factor.real) if self.factor.real else 0.0

    def __mul__(self, other: complex) -> "ComplexSymbol":
        return ComplexSymbol(self.symbol, self.factor * other)

    __rmul__ = __mul__


def _scaled_operator(operator: Any, symbol: Any, name: str, reflected: bool) -> Any:
    """``operator`` times or over ``symbol``, which PennyLane does not take for a number."""
    from pennylane import s_prod

    if name == "truediv" and reflected:
        return s_prod(1 / symbol, operator, lazy=False)
    return s_prod(symbol, operator, lazy=False) if name == "mul" else NotImplemented


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *others: Any) -> Any:
        if others and hasattr(others[0], "pauli_rep"):  # A PennyLane operator, as in θ * qml.X(0).
            return _scaled_operator(others[0], self, name, reflected)
        if not all(isinstance(other, Symbol | numbers.Number) for other in others):
            return NotImplemented
        if name == "mul" and isinstance(others[0], complex):
            return ComplexSymbol(self, others[0])
        positions = [self.recorder.symbol(value).position for value in (self, *others)]
        return self.recorder.record(name, *(positions[::-1] if reflected else positions))

    return method


for _name in OPERATORS:
    setattr(Symbol, f"__{_name}__", _method(_name))
    setattr(Symbol, f"__r{_name}__", _method(_name, reflected=True))
for _name in FUNCTIONS:  # NumPy looks for a method of the function's name on an object.
    setattr(Symbol, "__abs__" if _name == "abs" else _name, _method(_name))
