"""One time step as a circuit. Importing a built-in cell here registers its kind."""

from twiqrnn.cells.base import BuiltInCell as BuiltInCell
from twiqrnn.cells.base import Cell as Cell
from twiqrnn.cells.circuit import Circuit as Circuit
from twiqrnn.cells.ising import IsingCell as IsingCell
from twiqrnn.cells.line import LineCell as LineCell
from twiqrnn.cells.naming import named_cell as named_cell
