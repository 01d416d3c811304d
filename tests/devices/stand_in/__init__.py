"""A stand-in for IBM's service: an HTTP server on this machine, which refuses what IBM would.

The runtime is not patched. It signs in, sends and decodes as it does with IBM, pointed here by
``Service.environment``. The replies have the fields that the source of qiskit-ibm-runtime 0.52
reads, and the rules are those of IBM's guides. Nothing here imports twiqrnn's own idea of either.
"""

from .chips import Chip as Chip
from .server import TOKEN as TOKEN
from .server import Refusal as Refusal
from .server import serving as serving
