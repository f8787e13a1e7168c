"""One module for each job that groupcheck.pipeline declares, and `runner`, which runs them on one back end."""
