import twiqrnn


class AllOnes(twiqrnn.Readout):
    """A skipped step reads 1 on every output qubit."""

    kind = "all-ones"

    def skipped(self, n_outcomes):
        return [n_outcomes - 1] * n_outcomes
