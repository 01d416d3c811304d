"""New cells, gates, schedules, readouts and devices, each a file that the package does not know.

Importing them is all that it takes. The conformance suite then runs them beside the built-in ones.
"""

from additions.all_ones_readout import AllOnes
from additions.plain_aer_device import PlainAer
from additions.ring_cell import RingCell
from additions.rounding_schedule import Rounding
from additions.saturating_schedule import Saturating
from additions.size_gate import SizeGate

__all__ = ["AllOnes", "PlainAer", "RingCell", "Rounding", "Saturating", "SizeGate"]
