"""IBM's service: the account, its jobs, and the ledger that keeps them.

``records`` says what is known of a job, and the ``ledger`` stores it. A ``follower`` sends jobs
through the ``account`` and collects them. ``runs`` counts repeats and bills; ``archive`` exports.
"""
