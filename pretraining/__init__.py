"""Makes the weights that groupcheck ships with: `make pretrain`. docs/pretraining.md gives the method.

A world is a small data set whose truth is known, with a matcher's links. `entities` and `damage` generate records,
`labelled` takes them from labelled data, and `matchers` links them. `worlds` runs groupcheck's own steps on each, and
`task` trains on the result.
"""
