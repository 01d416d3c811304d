"""The cell of Nikoloska et al., arXiv:2301.08173, section 5.2.1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from twiqrnn.cells.base import MAX_DEPTH, BuiltInCell
from twiqrnn.cells.gate_writer import GateWriter
from twiqrnn.errors import InputError, checked_count


def _coefficients(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, dtype=float)
    except ValueError as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite and of shape {shape}, got shape {values.shape}")
    values.flags.writeable = False  # The traced circuit would not follow a change.
    return values


class IsingCell(BuiltInCell):
    """Rotations followed by transverse-field Ising dynamics.

    U = Π_layers [exp(-i H dt) ⊗_w RX(θ[l,w,2]) RZ(θ[l,w,1]) RX(θ[l,w,0])] · ⊗_k RY(arccos x_k),
    with H = Σ fields_i X_i + Σ_{j<i} couplings_ij Z_i Z_j. Output wire k takes feature
    ``k mod features``. ``theta`` has shape ``(depth, n_memory + n_output, 3)``.

    Args:
        n_memory: Qubits that carry the past.
        n_output: Qubits that are measured and reset at every step.
        depth: Number of layers.
        dt: Evolution time of a layer.
        fields: Shape ``(wires,)``. Drawn from [-1, 1] with ``seed`` by default.
        couplings: Shape ``(wires, wires)``, lower triangular or symmetric. Drawn likewise.
        trotter_steps: ``None`` for the exact exponential, or the number of symmetric Trotter
            steps that replace it on every device.
        reupload: Encode the input again before every layer, not only the first.
        shared_angles: Give all wires of a layer the same three angles, so that ``theta`` has
            shape ``(depth, 1, 3)``.
        seed: Seed of the default fields and couplings.

    Examples:
        >>> import twiqrnn
        >>> cell = twiqrnn.IsingCell(1, 1, fields=[0.3, -0.5], couplings=[[0, 0], [0.8, 0]])
        >>> x = [[[0.1], [0.5]]]  # One sequence of two steps.
        >>> twiqrnn.outcome_probs(cell, cell.initial_theta(), x).shape
        (1, 2, 2)
    """

    kind = "ising"
    settings = (
        *("n_memory", "n_output", "depth", "dt", "fields", "couplings"),
        *("trotter_steps", "reupload", "shared_angles"),
    )

    def __init__(
        self,
        n_memory: int = 3,
        n_output: int = 3,
        depth: int = 1,
        dt: float = 0.17,
        fields: ArrayLike | None = None,
        couplings: ArrayLike | None = None,
        trotter_steps: int | None = None,
        reupload: bool = False,
        shared_angles: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(self._step, n_memory, n_output, (), n_features=None)
        n = self.n_memory + self.n_output
        self.depth = checked_count("depth", depth, MAX_DEPTH)
        self.theta_shape = (self.depth, 1 if shared_angles else n, 3)
        self.dt = float(_coefficients("dt", dt, ()))
        rng = np.random.default_rng(seed)
        drawn = rng.uniform(-1, 1, n), np.tril(rng.uniform(-1, 1, (n, n)), -1)
        self.fields = _coefficients("fields", drawn[0] if fields is None else fields, (n,))
        J = _coefficients("couplings", drawn[1] if couplings is None else couplings, (n, n))
        if np.triu(J, 1).any() and not np.allclose(J, J.T):
            raise InputError("couplings must be lower triangular or symmetric: only j < i is read")
        self.couplings = J
        if trotter_steps is not None:
            trotter_steps = checked_count("trotter_steps", trotter_steps, 1000)
        self.trotter_steps = trotter_steps
        self.reupload, self.shared_angles = bool(reupload), bool(shared_angles)

    def write(self, gates: GateWriter, x: Any, theta: Any, memory: list, output: list) -> None:
        wires = [*memory, *output]
        for layer in range(self.depth):
            if layer == 0 or self.reupload:
                for k, wire in enumerate(output):
                    gates.rotate("Y", gates.math.arccos(x[k % len(x)]), [wire])
            for w, wire in enumerate(wires):
                angles = theta[layer, 0 if self.shared_angles else w]
                gates.rotate("X", angles[0], [wire])
                gates.rotate("Z", angles[1], [wire])
                gates.rotate("X", angles[2], [wire])
            self._write_dynamics(gates, wires)

    def _write_dynamics(self, gates: GateWriter, wires: list) -> None:
        fields = list(zip(self.fields, wires, strict=True))
        pairs = [
            (self.couplings[i, j], (wires[j], wires[i]))
            for i, j in zip(*np.nonzero(np.tril(self.couplings, -1)), strict=True)
        ]
        if self.trotter_steps is None:
            hamiltonian = [(a, {wire: "X"}) for a, wire in fields]
            hamiltonian += [(J, dict.fromkeys(pair, "Z")) for J, pair in pairs]
            gates.evolve(hamiltonian, self.dt, wires)
            return
        tau = self.dt / self.trotter_steps
        for _ in range(self.trotter_steps):
            for a, wire in fields:
                gates.rotate("X", a * tau, [wire])
            for J, pair in pairs:
                gates.rotate("ZZ", 2 * J * tau, pair)
            for a, wire in fields:
                gates.rotate("X", a * tau, [wire])
