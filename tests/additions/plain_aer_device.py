import numpy as np
from qiskit_aer import AerSimulator

from twiqrnn_devices import DynamicDevice


class PlainAer(DynamicDevice):
    """Hands Qiskit circuits to a sampler of its own, as a device for another maker would."""

    name, simulated = "additions.plain", False

    def backend_for(self, programs):
        return None

    def sample(self, batch):
        found = []
        for circuit, program in zip(batch.circuits(), batch.programs, strict=True):
            simulator = AerSimulator(seed_simulator=self.rng.integers(2**31))
            words = simulator.run(circuit, shots=program.shots, memory=True).result().get_memory()
            found.append(np.array([list(word[::-1]) for word in words], np.uint8))
        return found
