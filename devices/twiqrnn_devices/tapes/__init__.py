"""PennyLane's side: from a tape to a program, and from measured bits back to its results.

``preprocessing`` lists the transforms that make a tape plain (``conditions``, ``broadcasting``,
``bases``). ``program`` then lowers it, and ``statistics`` turns the bits into results.
``gradients`` is the shift rule, and ``operations`` has the two that long circuits use.
"""
