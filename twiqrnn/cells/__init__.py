"""One time step as a circuit. Importing a built-in cell here registers its kind.

A ``Cell`` (``base``) becomes a ``Circuit`` of ``quantum_gates``, whose angles are ``formulas``. A
built-in cell such as ``line`` writes that through a ``gate_writer``. A user's PennyLane function is
called once on ``symbols``, by ``tracing``. ``queuing`` goes the other way, back to PennyLane.
"""

from twiqrnn.cells.base import BuiltInCell as BuiltInCell
from twiqrnn.cells.base import Cell as Cell
from twiqrnn.cells.circuit import Circuit as Circuit
from twiqrnn.cells.ising import IsingCell as IsingCell
from twiqrnn.cells.line import LineCell as LineCell
from twiqrnn.cells.naming import named_cell as named_cell
