"""What the tests send to the stand-in, from their own process and from others."""

import os
import signal

import pennylane as qml

from twiqrnn_devices import Ledger
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.service import follower
from twiqrnn_devices.service.account import Service


def ibm(**options):
    return qml.device("twiqrnn.ibm", **{"backend": "least_busy"} | options)


def coin_flips(device, shots=100):
    """Eight fair bits a shot, the last of each pair copied from the first by feed-forward."""

    @qml.set_shots(shots)
    @qml.qnode(device)
    def circuit():
        bits = []
        for _ in range(4):
            qml.Hadamard(0)
            bits.append(qml.measure(0, reset=True))
            qml.cond(bits[-1], qml.X)(1)
            bits.append(qml.measure(1, reset=True))
        return qml.sample(op=bits)

    return circuit()


def run_in_two_jobs(environment, folder, die_at=None, barrier=None):
    """The body of a child process, which is killed just before or after its nth write or call."""
    os.environ.update(environment)
    limits.MAX_EXECUTIONS, follower.SETTLE_SECONDS = 60, 0
    moments = iter(range(10**6))

    def mortal(function):
        def wrapped(*args, **kwargs):
            if next(moments) == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            value = function(*args, **kwargs)
            if next(moments) == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return value

        return wrapped

    Ledger.add, Ledger.update = mortal(Ledger.add), mortal(Ledger.update)
    Service.submit = mortal(Service.submit)
    device = ibm()
    if barrier is not None:
        barrier.wait()
    (folder / f"{os.getpid()}.bits").write_bytes(coin_flips(device).tobytes())
