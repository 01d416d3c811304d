"""What can go wrong between a circuit and its shots. No message holds a credential."""


class DynamicCircuitError(Exception):
    """A circuit, a setting or a file that the device cannot take; base of the other errors.

    Examples:
        >>> from twiqrnn_devices import DynamicCircuitError, fake_backend
        >>> try:
        ...     fake_backend("fake_manilla")
        ... except DynamicCircuitError as error:
        ...     print(error)
        no fake backend is named 'fake_manilla'; did you mean fake_manila?
    """


class LimitError(DynamicCircuitError):
    """The backend lacks a feature, or the work is past one of IBM's limits. Nothing was sent.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import LimitError
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", qubits=[7])
        >>> try:
        ...     qml.QNode(lambda: qml.sample(wires=0), device, shots=10)()
        ... except LimitError as error:
        ...     print(error)
        qubits: fake_manila has no working qubit 7
    """


class BudgetError(DynamicCircuitError):
    """The work would take the run past its budget of QPU seconds. Nothing was sent.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import BudgetError
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", budget=1)
        >>> circuit = qml.QNode(lambda: qml.sample(wires=0), device, shots=10)
        >>> try:
        ...     circuit()
        ... except BudgetError as error:
        ...     print(str(error).partition(". ")[0])
        this takes about 2.0 QPU seconds, or 4 with its margin, and the budget is 1
    """


class ServiceError(DynamicCircuitError):
    """IBM's service could not be reached, or refused. Submitted jobs stay in the ledger.

    Examples:
        A second try pays for nothing that the first one submitted.

        >>> from twiqrnn_devices import ServiceError
        >>> def patiently(circuit):
        ...     try:
        ...         return circuit()
        ...     except ServiceError:
        ...         return circuit()
    """


class JobFailed(DynamicCircuitError):
    """A job failed or was cancelled. The same call submits that job, and no other, again.

    Examples:
        The second call keeps the shots of the jobs that did not fail.

        >>> from twiqrnn_devices import JobFailed
        >>> def with_one_retry(circuit):
        ...     try:
        ...         return circuit()
        ...     except JobFailed:
        ...         return circuit()
    """


class JobsPending(DynamicCircuitError):
    """The jobs are submitted and not finished. The same call picks them up.

    Examples:
        With ``timeout=0`` a chip raises it until its jobs are done. A fake one answers at once.

        >>> import pennylane as qml
        >>> from twiqrnn_devices import JobsPending
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", timeout=0)
        >>> circuit = qml.QNode(lambda: qml.sample(wires=0), device, shots=10)
        >>> try:
        ...     print(len(circuit()), "shots")
        ... except JobsPending:
        ...     print("still in the queue")
        10 shots
    """


class EarlierJobOpen(DynamicCircuitError):
    """The same command sent other circuits, whose results are not used yet. Nothing was sent.

    Examples:
        The ledger lists the jobs that are in the way. A new one has none.

        >>> from twiqrnn_devices import Ledger
        >>> [job.id for job in Ledger("new.sqlite").outstanding()]
        []
    """


class DamagedShots(DynamicCircuitError):
    """Stored shots do not match their checksum.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import DamagedShots, Ledger
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", ledger="kept.sqlite")
        >>> circuit = qml.QNode(lambda: qml.sample(wires=0), device, shots=10)
        >>> _ = circuit()
        >>> ledger = Ledger("kept.sqlite")
        >>> job = ledger.jobs()[0]
        >>> try:
        ...     job.verified(ledger.bits(job)[:-1])
        ... except DamagedShots:
        ...     print("a byte is missing")
        a byte is missing
    """
