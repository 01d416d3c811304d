"""Pictures of the hidden state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.patches import Circle

from twiqrnn.classification.plots import as_text
from twiqrnn.errors import InputError
from twiqrnn.figures import Figure
from twiqrnn.nqde.model import NQDE


@torch.no_grad()
def plot_evolution(
    model: NQDE, x: Any, times: Any = None, classes: Sequence[object] | None = None
) -> Figure:
    """One sequence, the class probabilities over time, and the path of each amplitude of z.

    Args:
        model: The model. With several blocks, the amplitudes shown are the first block's.
        x: ``(steps, channels)``.
        times: ``(steps,)``; row numbers by default.
        classes: The classes' names.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import NQDE, plot_evolution
        >>> figure = plot_evolution(NQDE(2, 2, seed=0), torch.randn(20, 2), classes=["a", "b"])
        >>> figure.savefig("evolution.png")
    """
    x = torch.as_tensor(x).cpu()
    if x.ndim != 2:
        raise InputError(f"x must be one sequence, (steps, channels), got shape {tuple(x.shape)}")
    z = model.states(x[None], times, per_step=True)[0, :, 0].cpu().numpy()
    probs = model(x[None], times, per_step=True)[0].exp().cpu().numpy()
    clock = np.arange(len(x)) if times is None else torch.as_tensor(times).cpu().numpy()
    states = np.split(z, probs.shape[1], axis=1)
    labels = {"title": "Amplitudes, from ○ to ●", "xlabel": "Re z", "ylabel": "Im z"}
    return draw_evolution((clock, x.numpy()), (clock, probs), states, labels, classes)


def draw_evolution(
    path: tuple[np.ndarray, np.ndarray],
    probabilities: tuple[np.ndarray, np.ndarray],
    states: Sequence[np.ndarray],
    labels: dict[str, str],
    classes: Sequence[object] | None,
) -> Figure:
    """A path and its probabilities, each after its times; and each class's complex ``states``."""
    clock, probs = probabilities
    names = [as_text(name) for name in (range(probs.shape[1]) if classes is None else classes)]
    figure = Figure((11, 5), layout="constrained")
    axes = figure.subplot_mosaic([["path", "state"], ["probs", "state"]], width_ratios=[1.2, 1])
    axes["path"].plot(*path, color="0.35", linewidth=0.9)
    axes["path"].set(title="Input", ylabel="X")
    axes["probs"].sharex(axes["path"])
    axes["probs"].set(title="Class probabilities", xlabel="Time", ylim=(-0.02, 1.02))
    axes["state"].add_patch(Circle((0, 0), 1, fill=False, color="0.8"))
    axes["state"].set(**labels, aspect="equal")
    palette, lines = colormaps["tab10" if len(names) <= 10 else "tab20"], []
    for k, amplitudes in enumerate(states):
        colour = palette(k % palette.N)
        lines += axes["probs"].plot(clock, probs[:, k], color=colour)
        axes["state"].plot(amplitudes.real, amplitudes.imag, color=colour, linewidth=1)
        for end, fill in ((amplitudes[0], "white"), (amplitudes[-1], colour)):
            axes["state"].plot(end.real, end.imag, "o", color=colour, markerfacecolor=fill)
    if len(names) <= palette.N:
        figure.legend(lines, names, loc="outside right upper", title="Class", frameon=False)
    return figure
