"""Multiply out words in a group: trained on lengths up to 40, and tested at length 1,000.

A token is any element of the group, and the label after each is the product so far. Parity is
the group of two elements. Run from the repository's root: ``python -m benchmarks.word_problems``.
"""

import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from benchmarks.timing import print_table
from twiqrnn.nqde import OpenNQDE

SEEDS, LONGEST, TESTED = (0, 1, 2), 40, 1000
RESTARTS = 32
Labeller = Callable[[Tensor], Tensor]


def even_permutations(size: int) -> Tensor:
    """The multiplication table of the alternating group."""
    group = [
        p for p in itertools.permutations(range(size)) if np.linalg.det(np.eye(size)[[*p]]) > 0
    ]
    return torch.tensor([[group.index(tuple(b[i] for i in a)) for b in group] for a in group])


GROUPS = {"Parity": torch.tensor([[0, 1], [1, 0]]), "A5": even_permutations(5)}


def words(table: Tensor, count: int, length: int) -> tuple[Tensor, Tensor]:
    """Random tokens and their labels, both ``(count, length)``."""
    tokens = torch.randint(len(table), (length, count))
    return tokens.T, torch.stack([*itertools.accumulate(tokens, lambda a, b: table[a, b])]).T


def qubits(order: int, blocks: int) -> OpenNQDE:
    """With no clock, so that nothing is forgotten."""
    return OpenNQDE(order, blocks=blocks, layers=1, clock="none", width=None)


def counts(tokens: Tensor, order: int) -> Tensor:
    """The path whose increments are the tokens."""
    return one_hot(tokens, order).cumsum(dim=1).double()


def best_of_restarts(table: Tensor, updates: int) -> OpenNQDE:
    """Train qubits side by side, each with its own linear head, on words of three tokens."""
    order, many = len(table), qubits(len(table), RESTARTS)
    generators = nn.init.normal_(many.layers[0].along_path)
    heads = torch.zeros(RESTARTS, order, 3, requires_grad=True)
    optimizer = torch.optim.Adam([generators, heads], lr=0.1)

    def losses(count: int) -> Tensor:
        tokens, labels = words(table, count, 3)
        states = many(counts(tokens, order).float()).reshape(-1, 3, RESTARTS).permute(2, 1, 0)
        labels = labels.flatten().expand(RESTARTS, -1)
        return cross_entropy(heads @ states, labels, reduction="none").mean(dim=1)

    for _ in range(updates):
        optimizer.zero_grad()
        losses(128).sum().backward()
        optimizer.step()
    one, best = qubits(order, 1).double(), losses(2048).argmin()
    one.load_state_dict({"layers.0.along_path": generators[..., [best]]})
    return one


def polished(model: OpenNQDE, table: Tensor, length: int) -> Tensor:
    """Draw each label's states together, by L-BFGS in float64, and return their means."""
    tokens, labels = words(table, 4000 // length, length)
    x, members = counts(tokens, len(table)), one_hot(labels.flatten(), len(table)).double()
    optimizer = torch.optim.LBFGS(
        model.parameters(),
        max_iter=100,
        tolerance_grad=1e-12,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def means(states: Tensor) -> Tensor:
        return members.T @ states / members.sum(dim=0)[:, None]

    def spread() -> Tensor:
        optimizer.zero_grad()
        states = model(x).flatten(0, 1)
        loss = (states - members @ means(states)).square().sum()
        loss.backward()
        return loss

    optimizer.step(spread)
    return means(model(x).flatten(0, 1))


def trained_qubit(table: Tensor, updates: int = 1000) -> Labeller:
    """One qubit, read by the nearest mean."""
    model = best_of_restarts(table, updates)
    for length in (3, 10, LONGEST):
        means = polished(model, table, length)
    return lambda tokens: torch.cdist(model(counts(tokens, len(table))), means).argmin(dim=2)


def trained_lstm(table: Tensor, units: int = 128) -> Labeller:
    """Its words grow from 2 tokens to 40, by one whenever it gets 90% of a batch's labels."""
    order, length, updates = len(table), 2, 5000 if len(table) == 2 else 20_000
    embedding, lstm = nn.Embedding(order, 64), nn.LSTM(64, units, batch_first=True)
    head = nn.Linear(units, order)
    parameters = [*embedding.parameters(), *lstm.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, lr=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)

    def scores(tokens: Tensor) -> Tensor:
        return head(lstm(embedding(tokens))[0])

    for _ in range(updates):
        tokens, labels = words(table, 640 // length, length)
        optimizer.zero_grad()
        cross_entropy((found := scores(tokens)).mT, labels).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        if length < LONGEST and (found.argmax(dim=2) == labels).float().mean() > 0.9:
            length += 1
    return lambda tokens: scores(tokens).argmax(dim=2)


def rows() -> Iterator[list[str]]:
    """Each seed's accuracy on the last label of 1,000 new words."""
    models = {"OpenNQDE": trained_qubit, "LSTM": trained_lstm}
    for (group, table), (name, train) in itertools.product(GROUPS.items(), models.items()):
        right: dict[int, list[str]] = {LONGEST: [], TESTED: []}
        seconds = 0.0
        for seed in SEEDS:
            torch.manual_seed(seed)
            start = time.process_time()
            label = train(table)
            seconds += (time.process_time() - start) / len(SEEDS)
            for length, shown in right.items():
                tokens, labels = words(table, 1000, length)
                with torch.no_grad():
                    found = torch.cat([label(part)[:, -1] for part in tokens.split(100)])
                shown.append(f"{100 * (found == labels[:, -1]).float().mean():.1f}")
        yield [group, name, *map(", ".join, right.values()), f"{seconds:.0f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_table(["Task", "Model", "Length 40", "Length 1,000", "CPU seconds"], rows())
