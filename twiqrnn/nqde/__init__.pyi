from .classifier import NQDEClassifier as NQDEClassifier
from .dynamics import Solver as Solver
from .dynamics import SolverError as SolverError
from .measurement import collapse as collapse
from .measurement import sample as sample
from .model import NQDE as NQDE
from .plots import plot_evolution as plot_evolution
