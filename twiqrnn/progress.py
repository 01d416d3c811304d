"""One progress bar for terminals and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from twiqrnn.terminal import printable_output


@contextmanager
def progress_bar(label: str, total: float, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield ``advance(amount=1)``. The bar goes to stderr, and is hidden when that is a file."""
    if not show:
        yield lambda amount=1: None
        return
    from rich.console import Console  # Slow to import, and a quick command shows no bar.
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        with _notebook_bar(label, total) as advance:
            yield advance
        return
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with bar, printable_output():  # The bar takes over both streams, and would obey their escapes.
        task = bar.add_task(label, total=total)
        yield lambda amount=1: bar.advance(task, amount)


@contextmanager
def _notebook_bar(label: str, total: float) -> Iterator[Callable[..., None]]:
    """Plain HTML. Rich's bar needs ipywidgets, and leaves a dead widget in the saved notebook."""
    from IPython.display import DisplayHandle

    handle, done, shown = DisplayHandle(), 0.0, 0

    def content(percent: int) -> dict[str, str]:
        bar = f'{escape(label)} <progress max="100" value="{percent}"></progress> {percent}%'
        return {"text/html": bar, "text/plain": f"{label} {percent}%"}

    def advance(amount: float = 1) -> None:
        nonlocal done, shown
        done += amount
        if (percent := min(round(100 * done / (total or 1)), 100)) != shown:
            shown = percent
            handle.update(content(percent), raw=True)

    handle.display(content(0), raw=True)
    try:
        yield advance
    finally:
        handle.update({"text/plain": ""}, raw=True)
