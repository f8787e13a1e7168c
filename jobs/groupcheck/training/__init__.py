"""Distributed training for any kind of model. Each rank runs it, under TorchDistributor or without Spark.

Start with `loop`. Its Trainer gets batches and losses from a `task.Task`, and has an `engine.Engine` update the
weights. `worker` is a rank's entry point. The task of the group models is in `groups`, and that of table and sequence
networks is in `groupcheck.tabular`.
"""
