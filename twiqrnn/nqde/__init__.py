"""Neural controlled differential equations with quantum hidden evolution.

These models are quantum-inspired: they run in torch, on no quantum device.

For `OpenNQDE`, read ``open_model.py``, ``open_path.py``, ``open_layer.py``, ``bloch.py`` and then
``bloch_kernels.py``. For `NQDE`, start at ``model.py``. For `NQDEClassifier`, read
``classifier.py``, ``views.py``, ``view_qubits.py``, ``open_bank.py`` and ``bank_training.py``.
"""

import lazy_loader

# The public names stand in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
