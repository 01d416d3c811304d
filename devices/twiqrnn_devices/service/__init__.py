"""IBM's service: the account, its jobs, and the ledger that keeps them."""
