"""Networks that predict columns of a table or steps of a sequence, as opposed to the models that score groups.

Start with `config`, which describes such a network. `dataset` encodes the table with a fitted `transform`,
`stacks` builds the torch module from `layers`, `fit` trains it on the loop in `groupcheck.training`, and `predictor`
applies the trained model.
"""
