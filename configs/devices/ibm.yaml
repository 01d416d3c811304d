# IBM hardware. THIS SPENDS QPU TIME: try `twiqrnn estimate` first.
# The account is Qiskit's saved one, or QISKIT_IBM_TOKEN and QISKIT_IBM_INSTANCE. No token goes here.
device: ibm
backend: least_busy   # Or a name, such as ibm_marrakesh.
shots: 4000
budget: 30            # QPU seconds for the whole run. Work that could pass it is not submitted.

source: auto          # What draws the gate bit: coin, host or coherent.
patterns: 32          # With source host: gate patterns, and so at most circuits, for each sequence.

# run: second-try     # A new name asks for fresh shots. The same command picks up the same jobs.
# wait: false         # Submit and return. Run the command again for the results.
# timeout: 3600       # Stop waiting after this many seconds. The jobs carry on.
# rep_delay: 0.0005   # Seconds of pause between shots. By default the backend's own.
# qubits: [8, 10, 12, 9, 11, 13, 15]   # Memory, outputs, coin. By default the calibration decides.

# lines: 1            # The most lines to run side by side. By default, all the good ones.
# window: none        # Applications that each window of a long series keeps. By default about 256.
# mitigation: false   # By default, readout errors are undone by the calibration.
# decoupling: true    # Pairs of X pulses in idle time. Not with a coin.
