"""How every benchmark times and prints."""

import time
from collections.abc import Callable, Iterable, Sequence


def best_time(
    work: Callable[[], object],
    budget: float = 1.0,
    *,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The least seconds that ``work`` takes on ``clock``, repeated for about ``budget``."""
    times: list[float] = []
    while sum(times) < budget:
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def show_time(seconds: float) -> str:
    """Three significant figures, in milliseconds below a second."""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n" + "| --- " * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
