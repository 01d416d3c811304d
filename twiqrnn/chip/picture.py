"""A chip, with the lines that a run uses."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from twiqrnn.cells import Cell
from twiqrnn.figures import Figure
from twiqrnn_devices.compiling.targets import working

_ROLES = {"memory": "#1f5fa8", "output": "#d9822b", "coin": "#2e8b57", "unused": "#e4e4e4"}


def _places(backend: Any, graph: nx.Graph) -> np.ndarray:
    """IBM's own coordinates; or else a layout in which couplers are about one unit long."""
    coords = (
        getattr(backend.configuration(), "coords", None)
        if hasattr(backend, "configuration")
        else None
    )
    if coords and len(coords) == len(graph):
        return np.array(coords, float) * [1, -1]
    hops = nx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 1
    layout = nx.kamada_kawai_layout(graph, {q: dict(enumerate(row)) for q, row in enumerate(hops)})
    places = np.array([layout[qubit] for qubit in graph])
    lengths = [float(np.linalg.norm(places[a] - places[b])) for a, b in graph.edges]
    return places / np.median(lengths or [1.0])


def layout_figure(backend: Any, lines: Sequence[Sequence[int]], cell: Cell) -> Figure:
    """Draw a backend's qubits and couplers, with each line's memory, outputs and coin.

    Args:
        backend: A Qiskit backend, such as ``quote.seating.chip``.
        lines: For each line, the chip's qubit for each wire, as in ``result.lines``.
        cell: The cell that runs on them.
    """
    target, graph = backend.target, nx.empty_graph(backend.target.num_qubits)
    graph.add_edges_from(pair for pair in target.qargs if pair and len(pair) == 2)
    places, alive = _places(backend, graph), {frozenset(pair) for _, pair, _ in working(target)}
    names = ["memory"] * cell.n_memory + ["output"] * cell.n_output + ["coin"]
    role = {
        qubit: names[min(wire, len(names) - 1)] for line in lines for wire, qubit in enumerate(line)
    }
    figure = Figure(np.maximum(0.52 * np.ptp(places, axis=0) + 1.2, (6, 2.5)), layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    styles: dict[str, dict[str, Any]] = {
        "in use": {"color": "#333333", "linewidth": 4},
        "idle": {"color": "#cccccc", "linewidth": 1},
        "dead coupler": {"color": "#c0392b", "linewidth": 1, "linestyle": ":"},
    }
    for pair in graph.edges:
        kind = "in use" if set(pair) <= role.keys() else "idle"
        kind = kind if frozenset(pair) in alive else "dead coupler"
        axes.add_collection(LineCollection([places[list(pair)]], zorder=1, **styles[kind]))
    colours = [_ROLES[role.get(qubit, "unused")] for qubit in graph]
    axes.scatter(places[:, 0], places[:, 1], s=260, c=colours, zorder=2)
    for qubit, (x, y) in enumerate(places):
        colour = "white" if qubit in role else "#666666"
        axes.text(x, y, str(qubit), ha="center", va="center_baseline", size=7, color=colour)
    keys = [
        Line2D([], [], marker="o", linestyle="", markersize=10, color=colour, label=name)
        for name, colour in _ROLES.items()
        if name in {*role.values(), "unused"}
    ]
    keys.append(Line2D([], [], label="dead coupler", **styles["dead coupler"]))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    title = f"{backend.name}: {len(lines)} line{'s' * (len(lines) > 1)} of {len(lines[0])} qubits"
    axes.set_title(title, parse_math=False)
    axes.margins(0.5 / max(np.ptp(places[:, 0]), 1), 0.5 / max(np.ptp(places[:, 1]), 1))
    axes.set_axis_off()
    return figure
