"""The networks that score groups, and the model file that stores a trained network.

Start with `base`, which says what every group network takes and returns, and `pretrained`, the default model, which
`fine_tuned` trains further on labels. `batch` turns dataset rows into tensors, `scoring` applies a
trained model, and `file` defines model.safetensors.
"""
