"""Keeping curators' decisions, which are the only thing that cannot be computed again.

Start with `home`: it finds the one database that holds a data set's decisions, and takes in those from elsewhere.
`places` says where that may lie, and `notes` how a later run finds it. `identity` and `samples` say which data set a
run is about. `databases` reads any version of the `tables`, `decision_log` writes them, and `entries` are their rows.
"""
