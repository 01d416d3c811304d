"""Where jobs go: IBM's service, or the runtime's local mode. Both submit through SamplerV2."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from qiskit.providers import BackendV2
from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2
from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

from twiqrnn_devices import simulation, targets
from twiqrnn_devices.compiler import Compiler
from twiqrnn_devices.errors import DynamicCircuitError, LimitError, ServiceError
from twiqrnn_devices.ledger import Job

LEAST_BUSY = "least_busy"

_CREDENTIAL = re.compile(r"(?i)(bearer\s+|(?:api_?key|token)['\"]?\s*[=:]\s*['\"]?)[\w.~+/-]{8,}")


class Service:
    """IBM Quantum, reached on first use with Qiskit's saved account or its environment variables.

    Args:
        runtime: A ``QiskitRuntimeService`` to use instead.
    """

    simulated = False

    def __init__(self, runtime: QiskitRuntimeService | None = None) -> None:
        self._given = runtime

    @functools.cached_property
    def runtime(self) -> QiskitRuntimeService:
        hint = (
            "Check the account saved by QiskitRuntimeService.save_account, or QISKIT_IBM_TOKEN "
            "and QISKIT_IBM_INSTANCE"
        )
        with self.guarded("sign in to IBM Quantum", hint):
            return self._given or QiskitRuntimeService()

    def scrub(self, text: str) -> str:
        """Blank every credential in a text that came from the service or its client."""
        accounts = [{"token": os.environ.get("QISKIT_IBM_TOKEN")}]
        with suppress(Exception):  # An unreadable account file may be the error being reported.
            if self._given is None:
                accounts += QiskitRuntimeService.saved_accounts().values()
            else:
                accounts.append(self._given.active_account())
        for token in filter(None, (account.get("token") for account in accounts)):
            text = text.replace(str(token).strip(), "***")
        return _CREDENTIAL.sub(r"\1***", text)

    @contextmanager
    def guarded(self, action: str, hint: str = "") -> Iterator[None]:
        """Turn whatever the client raises into one :class:`ServiceError` with no credential."""
        try:
            yield
        except DynamicCircuitError:
            raise
        except Exception as error:
            cause = self.scrub(f"{type(error).__name__}: {error}").rstrip(".")
            hint = hint or "Nothing is lost: the same call picks up any job that was submitted"
            raise ServiceError(f"could not {action} ({cause}). {hint}") from None

    def features(self, name: str) -> frozenset[str]:
        """What the backend offers; for the least busy, what the account's best backend does."""
        with self.guarded("list the backends"):
            backends = self.runtime.backends() if name == LEAST_BUSY else [self.backend(name)]
            offers = [targets.features(backend.target) for backend in backends]
        return max(offers, key=len, default=frozenset())

    def backend(self, name: str, n_qubits: int = 1, needs: frozenset[str] = frozenset()) -> Any:
        """The named backend, or the least busy one that has the qubits and the features."""
        with self.guarded(f"get the backend {name}"):
            try:
                if name == LEAST_BUSY:
                    backend = self.runtime.least_busy(
                        n_qubits, filters=lambda b: needs <= targets.features(b.target)
                    )
                else:
                    backend = self.runtime.backend(name)
            except QiskitBackendNotFoundError:
                wanted = " and ".join([f"{n_qubits} qubits", *sorted(needs)])
                missing = f"online with {wanted}" if name == LEAST_BUSY else f"named {name!r}"
                names = ", ".join(backend.name for backend in self.runtime.backends()) or "none"
                raise LimitError(f"no backend is {missing}; the account has {names}") from None
            backend.target  # noqa: B018  Fetches the calibration while errors are still guarded.
        return backend

    def submit(
        self, job: Job, pubs: Sequence[Any], backend: BackendV2, compiler: Compiler, seconds: int
    ) -> Any:
        """Send a job that the service is to stop after ``seconds`` of QPU time."""
        with self.guarded(f"submit a job to {job.backend}"):
            sampler = self._sampler(backend, compiler, job.work.decoupling)
            sampler.options.environment.job_tags = [job.tag]
            sampler.options.max_execution_time = seconds
            return sampler.run(pubs)

    def _sampler(self, backend: BackendV2, compiler: Compiler, decoupling: bool) -> SamplerV2:
        sampler = SamplerV2(mode=backend)
        if decoupling:
            sampler.options.dynamical_decoupling.enable = True
            sampler.options.dynamical_decoupling.skip_reset_qubits = True
        return sampler

    def tagged(self, job: Job) -> list[Any]:
        """The service's jobs that carry this job's tag, oldest first."""
        with self.guarded(f"look up job {job.tag}"):
            # Tags are searched in the active instance only, which getting a backend selects.
            self.runtime.backend(job.backend)
            return self.runtime.jobs(job_tags=[job.tag], descending=False)

    def find(self, job: Job) -> Any:
        """The service's job of this id, or ``None`` if it has none."""
        with self.guarded(f"look up job {job.id}"):
            try:
                return self.runtime.job(job.id)
            except RuntimeJobNotFound:
                return None


class LocalService(Service):
    """The runtime's local mode for one fake backend. Its jobs end with this process."""

    simulated = True

    def __init__(self, backend: BackendV2, rng: np.random.Generator) -> None:
        super().__init__()
        self._backend, self._rng = backend, rng

    def scrub(self, text: str) -> str:
        return text

    def backend(self, name: str, n_qubits: int = 1, needs: frozenset[str] = frozenset()) -> Any:
        return self._backend

    def features(self, name: str) -> frozenset[str]:
        return targets.features(self.backend(name).target)

    def submit(
        self, job: Job, pubs: Sequence[Any], backend: BackendV2, compiler: Compiler, seconds: int
    ) -> Any:
        from qiskit.primitives import BackendSamplerV2

        chip = simulation.NoisyChip(compiler.target, compiler.lines, job.work.decoupling)
        options = {"seed_simulator": simulation.draw_seed(self._rng)}
        handle = BackendSamplerV2(backend=chip, options=options).run(pubs)
        handle.result()
        handle.usage = lambda: 0
        return handle

    def tagged(self, job: Job) -> list[Any]:
        return []
