"""The exact engine: a cell compiled to a channel, its recurrence, adjoint and trajectories.

Start at ``recurrence.propagate``. It gets each step's Kraus operators from ``kraus``, through the
short series of ``expansion``, and hands them to ``scan``, the loop over time. ``sampling`` draws
shots, and ``likelihood`` scores a sequence of outcomes. The ``*_kernels`` are numba's inner loops.
"""
