"""Connected components on Spark, which turn the matcher's links into groups.

Start with `rounds`, which explains the algorithm and has the entry point, `connected_components`. `contraction` is what
each task computes, and `blocks` moves the data between tasks.
"""
