"""What can go wrong between a circuit and its shots. No message holds a credential."""


class DynamicCircuitError(Exception):
    """A circuit, a setting or a file that the device cannot take; base of the other errors."""


class LimitError(DynamicCircuitError):
    """The backend lacks a feature, or the work is past one of IBM's limits. Nothing was sent."""


class BudgetError(DynamicCircuitError):
    """The work would take the run past its budget of QPU seconds. Nothing was sent."""


class ServiceError(DynamicCircuitError):
    """IBM's service could not be reached, or refused. Submitted jobs stay in the ledger."""


class JobFailed(DynamicCircuitError):
    """A job failed or was cancelled. The same call submits that job, and no other, again."""


class JobsPending(DynamicCircuitError):
    """The jobs are submitted and not finished. The same call picks them up."""


class EarlierJobOpen(DynamicCircuitError):
    """The same command sent other circuits, whose results are not used yet. Nothing was sent."""


class DamagedShots(DynamicCircuitError):
    """Stored shots do not match their checksum."""
