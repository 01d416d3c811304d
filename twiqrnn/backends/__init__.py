"""Where a request runs: the exact engine, the noisy engine, or a device that runs circuits."""
