"""Contract many rows of one tensor network, in an order that is searched for once."""

import functools
import math
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import opt_einsum
import torch

Legs = tuple[Hashable, ...]
_TRIES = 24


class Contraction:
    """Sums over every leg that two tensors share. Each tensor starts with an axis of rows.

    Args:
        legs: The names of each tensor's other axes.
        sizes: Their sizes, in the order of their first use.
        result: The legs that are left, in the order wanted.

    Attributes:
        largest: The most numbers that a tensor on the way has in each row.
        floats: Those of all of them.
    """

    def __init__(self, legs: tuple[Legs, ...], sizes: tuple[int, ...], result: Legs) -> None:
        self._legs, self._result = legs, result
        self._size = dict(
            zip(dict.fromkeys(leg for own in legs for leg in own), sizes, strict=True)
        )
        # The search goes through sets of legs. With letters for names, their order, and so the path
        # and the rounding, would change from one process to the next. With numbers it does not.
        number: dict[Hashable, Any] = {leg: n for n, leg in enumerate(self._size)}
        words = [frozenset(number[leg] for leg in own) for own in (*legs, result)]
        callers = random.getstate()  # The search seeds Python's own generator.
        search = opt_einsum.RandomGreedy(max_repeats=_TRIES)
        self._path = search(words[:-1], words[-1], dict(zip(number.values(), sizes, strict=True)))
        random.setstate(callers)
        left, made = [set(own) for own in legs], []
        for pair in self._path:
            a, b = (left.pop(position) for position in sorted(pair, reverse=True))
            left.append(a ^ b)
            made.append(self._count(a ^ b))
        self.largest, self.floats = max(made), sum(made)

    def _count(self, legs: Iterable[Hashable]) -> int:
        return math.prod(self._size[leg] for leg in legs)

    def __call__(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        """The result, ``(rows, numbers)``."""
        left = [(tensor, list(own)) for tensor, own in zip(tensors, self._legs, strict=True)]
        for pair in self._path:
            (a, first), (b, second) = (left.pop(at) for at in sorted(pair, reverse=True))
            shared = [leg for leg in first if leg in second]
            rows, columns = ([leg for leg in own if leg not in shared] for own in (first, second))
            product = self._matrix(a, first, rows, shared) @ self._matrix(
                b, second, shared, columns
            )
            left.append((product, rows + columns))
        return self._matrix(*left[0], list(self._result), [])[:, :, 0]

    def _matrix(self, tensor: torch.Tensor, legs: list, rows: list, columns: list) -> torch.Tensor:
        shape = len(tensor), self._count(rows), self._count(columns)
        if legs == rows + columns:
            return tensor.reshape(shape)
        if legs == columns + rows:
            return tensor.reshape(shape[0], shape[2], shape[1]).mT
        tensor = tensor.reshape(-1, *(self._size[leg] for leg in legs))
        return tensor.permute(0, *(1 + legs.index(leg) for leg in rows + columns)).reshape(shape)


contraction = functools.lru_cache(maxsize=32)(Contraction)
