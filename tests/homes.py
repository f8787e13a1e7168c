"""A generated table, with a transform that uses every treatment and a network that learns it."""

import numpy as np
import pandas as pd

SPEC = {
    "ids": True,
    "recode": [1, 7],
    "dummycode": [1, 3, 4, 7],
    "bin": [{"id": 3, "numbins": 4}, {"id": 6, "method": "equi-height", "numbins": 2}],
    "hash": [4],
    "K": 5,
    "impute": [{"id": 1, "method": "global_mode"}, {"id": 2, "method": "global_mean"}],
    "omit": [5],
}
NETWORK = {
    "input": {"standardize": True},
    "layers": [{"size": 16, "activation": "relu"}, {"activation": "softmax"}],
    "target": 7,
    "loss": "crossEntropy",
}


def homes(rows, seed):
    pick = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "district": pick.choice(["north", "NA", "Łódź"], rows, p=[0.5, 0.25, 0.25]),
            "area": pick.uniform(20, 200, rows).round(1),
            "age": pick.integers(0, 81, rows),
            "street": pick.choice(list("abcdefgh"), rows),
            "rooms": pick.integers(1, 6, rows).astype(float),
            "tax": pick.exponential(100, rows).round(2),
        }
    )
    frame["price"] = np.where(frame.district == "Łódź", "007", np.where(frame.area > 110, "high", "low"))
    for name in ("district", "area", "rooms"):
        frame.loc[pick.random(rows) < 0.02, name] = None
    return frame
