"""A workflow's graph of nodes, and the `job` that is one run of it."""
