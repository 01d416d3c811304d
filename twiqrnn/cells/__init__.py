"""One time step as a PennyLane quantum function."""

from twiqrnn.cells.base import Cell
from twiqrnn.cells.circuit import Circuit
from twiqrnn.cells.ising import IsingCell
from twiqrnn.cells.line import LineCell

__all__ = ["Cell", "Circuit", "IsingCell", "LineCell"]
