"""Where a cell runs.

    Request -> Backend.prepare -> PreparedJob (.cost, .run()) -> Result

``running.get_backend`` turns a name, a file or a PennyLane device into a ``Backend``, once. There
are two kinds: ``exact.EngineBackend`` computes probabilities with the engine, ideal or through a
chip's ``noise``, and those in ``devices`` run circuits.
"""
