"""The steps and their order. The command line and the DAGs both read them from here.

Step `x` has its script in jobs/x.py, its flags in params/x_parameters.json and its code in groupcheck.steps.x.
"""

TRAINING_STEPS = ("build_groups", "build_dataset", "train", "score", "repair", "report")
SCORING_STEPS = tuple(step for step in TRAINING_STEPS if step != "train")
# A model that may replace the current one, and its comparison with it.
CANDIDATE_STEPS = (*TRAINING_STEPS[: TRAINING_STEPS.index("train") + 1], "evaluate")
# A table or sequence network takes one step.
NETWORK_STEP = "train_network"
TRAINERS = ("train", NETWORK_STEP)
