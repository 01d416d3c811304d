"""PennyLane's side: from a tape to a program, and from measured bits back to its results."""
