"""The PennyLane devices, and the batch that they prepare, price and run."""
