"""Adapting the pretrained network to the data, which needs no labels. Start with `start`.

The ranks share the reading: `examples` samples pairs from all the groups. The sample is bounded and the losses are
nearly convex, so every rank then fits the same weights by itself, in `likeness` and `context`.
"""
