"""The recurrent networks, as torch modules.

``network`` holds what they share: a cell, its angles and a gate. ``qrnn`` adds a ``head``, which
maps outcome probabilities to predictions, and ``sqrnn`` outputs the outcomes themselves.
"""
