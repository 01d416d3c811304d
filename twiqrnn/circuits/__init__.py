"""A sequence as one PennyLane circuit, and the settings of the device that will run it.

``step`` makes a traced cell into gates, ``applications`` says how often and under which coins they
are applied, ``builder`` queues the circuit, and ``reading`` turns its bits into outcomes.
"""
