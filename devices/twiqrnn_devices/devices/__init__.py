"""The PennyLane devices, and the batch that they prepare, price and run.

A ``dynamic_device`` makes tapes into a ``prepared`` batch, whose ``arrangement`` is its ``seating``
on a chip with its compiled gates. ``aer`` simulates that. ``ibm`` first splits it into jobs, by
``planning``, and then sends or rehearses them. ``replay`` answers from an exported run.
"""
