"""The jobs that a batch would be sent as, and their price. Nothing here submits one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twiqrnn_devices.budget import Budget
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.compiling.limits import Pub
from twiqrnn_devices.compiling.targets import qubit_properties
from twiqrnn_devices.devices.arrangement import Arrangement
from twiqrnn_devices.service.records import Job, shots_taken, sound
from twiqrnn_devices.tapes.program import Measurements


@dataclass(frozen=True)
class Estimate:
    """The size and the price of a batch of circuits. Times are in seconds.

    Attributes:
        backend: The backend's name.
        qubits: The backend's qubit for each wire; where circuits are packed, line after line.
        circuits: How many circuits there are.
        shots: The shots that would be sent, added up.
        job_seconds: What IBM is expected to bill for each job that would be sent.
        two_qubit_gates: In the circuit that has most, those inside ``if`` blocks included.
        swaps: How many SWAPs routing added to the circuit that needed most.
        duration: Of one shot of the longest circuit, with every ``if`` taken.
        rep_delay: The pause after each shot.
        t2: The shortest known T2 of the qubits that are never reset, or else of all.
        lines: ``qubits``, as the lines that run side by side.
        earlier: How many of its jobs were sent before. They are not priced again.
        budget: The device's.

    Examples:
        >>> import pennylane as qml
        >>> tape = qml.tape.QuantumScript([qml.CNOT([0, 1])], [qml.sample()], shots=4000)
        >>> cost = qml.device("twiqrnn.ibm", backend="fake_manila").estimate([tape])
        >>> cost.two_qubit_gates, round(cost.qpu_seconds)
        (1, 3)
    """

    backend: str
    qubits: tuple[int, ...]
    circuits: int
    shots: int
    job_seconds: tuple[float, ...]
    two_qubit_gates: int
    swaps: int
    duration: float
    rep_delay: float
    t2: float | None
    lines: tuple[tuple[int, ...], ...]
    earlier: int
    budget: Budget

    @property
    def jobs(self) -> int:
        """How many jobs would be sent."""
        return len(self.job_seconds)

    @property
    def qpu_seconds(self) -> float:
        """What IBM is expected to bill for them, with the overhead of each."""
        return sum(self.job_seconds)

    def check_budget(self) -> None:
        """Raise :class:`BudgetError` if running the batch would."""
        self.budget.check([(self.job_seconds, 1)])


class Plan:
    """The jobs for the shots that earlier ones do not cover, with every circuit checked.

    Args:
        arrangement: The batch, on a backend.
        known: Its jobs so far. One that ran into its cap shows the estimates to be that much low.
        budget_for: Gives the device's budget, for jobs with these estimates.
        refuse: Whether to refuse work that is past the budget, before its circuits are built.

    Attributes:
        jobs: For each job, its circuits with their shots.
        seconds: For each job, the estimate.
        budget: What ``budget_for`` gave.
        stretch: The factor by which the estimates are above IBM's formula.
    """

    def __init__(
        self,
        arrangement: Arrangement,
        known: Sequence[Job] = (),
        budget_for: Callable[[Sequence[float]], Budget] = lambda _: Budget(),
        refuse: bool = True,
    ) -> None:
        self.arrangement, self.earlier = arrangement, sound(known)
        self.stretch = max([1.0, *(job.slowness for job in known)])
        taken = shots_taken(self.earlier)
        self._left = [max(one.shots - taken[i], 0) for i, one in enumerate(arrangement.packed)]
        self._loads = arrangement.loads
        self._split()
        self.budget = budget_for(self.seconds)
        if refuse:
            self.budget.check([(self.seconds, 1)])
        self._loads = arrangement.checked_loads
        self._split()
        if refuse:  # The sizes may have made more jobs.
            self.budget.check([(self.seconds, 1)])

    def _split(self) -> None:
        self.jobs: list[list[Pub]] = limits.split_jobs(self._loads, self._left)
        self.seconds = [self.stretch * limits.job_seconds(job, self._loads) for job in self.jobs]

    def estimate(self) -> Estimate:
        """The plan in figures."""
        programs, compiler = self.arrangement.packed, self.arrangement.compiler
        assert self.arrangement.seating is not None
        groups = (g for one in programs for g in one.segments if isinstance(g, Measurements))
        reset = {compiler.layout[qubit] for group in groups for qubit in group.resets}
        kept = set(compiler.layout) - reset or reset
        times = [qubit_properties(compiler.target, qubit).t2 for qubit in kept]
        swaps = (sum(compiler.blocks[run.structure].swaps for run in p.runs()) for p in programs)
        return Estimate(
            backend=self.arrangement.seating.backend,
            qubits=compiler.layout,
            circuits=len(programs),
            shots=sum(pub.shots for job in self.jobs for pub in job),
            job_seconds=tuple(self.seconds),
            two_qubit_gates=max(load.two_qubit_gates for load in self._loads),
            swaps=max(swaps),
            duration=max(load.duration for load in self._loads),
            rep_delay=self.arrangement.rep_delay,
            t2=min(filter(None, times), default=None),
            lines=compiler.lines,
            earlier=len(self.earlier),
            budget=self.budget,
        )
