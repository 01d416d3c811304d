from .backends.noise.profile import Noise as Noise
from .backends.result import Result as Result
from .backends.result import State as State
from .backends.running import outcome_probs as outcome_probs
from .backends.running import run as run
from .cells import Cell as Cell
from .cells import IsingCell as IsingCell
from .cells import LineCell as LineCell
from .circuits.estimates import estimate as estimate
from .circuits.sequence import sequence_qnode as sequence_qnode
from .classification.qrnn_classifier import QRNNClassifier as QRNNClassifier
from .data.cases import Case as Case
from .errors import InputError as InputError
from .forecasting.estimator import QRNNForecaster as QRNNForecaster
from .gating.gates import ConstantGate as ConstantGate
from .gating.gates import Gate as Gate
from .gating.gates import TimestampGate as TimestampGate
from .gating.gates import WarpGate as WarpGate
from .gating.learnt import ChangeGate as ChangeGate
from .gating.learnt import RNNGate as RNNGate
from .models.head import shot_variance as shot_variance
from .models.head import solve_head as solve_head
from .models.qrnn import QRNN as QRNN
from .models.sqrnn import SQRNN as SQRNN
from .training.fitting import train as train

__version__: str
