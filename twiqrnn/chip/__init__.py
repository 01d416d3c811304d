"""A trained network on a chip.

``windows`` cuts long sequences into short circuits, at places that ``cutting`` finds by what the
network is ``forgetting``. ``expected`` says what they would give, ``adaptation`` refits the network
to what they did give, and ``picture`` draws the qubits that they use.
"""
