"""Running a function on every partition of a table, and moving rows between partitions.

Start with `job`, which is all that the steps use. `stage` is what one task does, and `blocks` how its rows are kept for
the next. Two back ends run the tasks and start the training ranks: `embedded`, on this machine's cores, and `spark`.
"""
