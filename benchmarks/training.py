"""How much sooner exact gradients reach the loss of the paper's recipe, both on the exact engine.

Both start from the same TWI-QRNN with the paper's cell, head and RNN gate, and are judged by the
squared error of the prediction on the 50 training rows. The paper's recipe is timed to the round
in which it does best. Figures are medians over trials.
"""

import statistics
import time

import torch

from benchmarks.timing import print_table, show_time
from twiqrnn.experiments.paper.config import Recipe
from twiqrnn.experiments.paper.signals import WarpedSignal, cosine_task, spin_task
from twiqrnn.experiments.paper.trials import Trial
from twiqrnn.training import Objective, optimise, train

TRIALS = 5
MOST_ITERATIONS = 500


def papers_best(trial: Trial) -> tuple[float, float]:
    """The least loss after any round, and the seconds until then."""
    objective, rounds = trial.as_published(), []
    judge = Objective(objective.model, objective.x, objective.y, for_shots=None)
    start = time.perf_counter()

    def note(*_: float) -> None:
        with torch.no_grad():
            rounds.append((judge.evaluate().loss.item(), time.perf_counter() - start))

    optimise(objective, trial.recipe.method, trial.recipe.rounds, seed=trial.seed, callback=note)
    return min(rounds)


def seconds_to(target: float, trial: Trial) -> float:
    """L-BFGS's time to that loss, or infinity if it ends above it."""

    def stop(_: int, loss: float) -> None:
        if loss <= target:
            raise StopIteration

    start = trial.as_published()
    began = time.perf_counter()
    fit = train(
        start.model, start.x, start.y, shots=None, iterations=MOST_ITERATIONS, callback=stop
    )
    return time.perf_counter() - began if fit.loss <= target else float("inf")


def race(name: str, task: WarpedSignal) -> list[str]:
    """One row of the table."""
    results = []
    for seed in range(TRIALS):
        trial = Trial(task, False, "learnt", Recipe(training="paper"), seed)
        loss, slow = papers_best(trial)
        fast = seconds_to(loss, trial)
        results.append((loss, slow, fast, slow / fast))
    loss, slow, fast, ratio = map(statistics.median, zip(*results, strict=True))
    return [name, f"{loss:.2g}", show_time(slow), show_time(fast), f"{ratio:.0f}×"]


def main() -> None:
    """Print the table."""
    tasks = {
        "Cosine, a = 0.1": cosine_task(0.1),
        "Cosine, a = 0.05": cosine_task(0.05),
        "Spins": spin_task(),
    }
    warm_up = Trial(spin_task(), False, "learnt", Recipe(training="paper", rounds=1), 0)
    seconds_to(papers_best(warm_up)[0], warm_up)
    header = ["Task", "Loss", "The paper's recipe", "Exact gradients", "Sooner by"]
    print_table(header, (race(name, task) for name, task in tasks.items()))


if __name__ == "__main__":
    main()
