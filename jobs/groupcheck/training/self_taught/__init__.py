"""Fitting the self-taught model, which needs no labels. Start with `fit`.

The ranks share the reading: `examples` samples pairs from all the groups. The sample is bounded and the losses are
nearly convex, so every rank then fits the same weights by itself, in `likeness` and `fit`.
"""
