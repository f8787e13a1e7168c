"""Turns records and links into features, with Arrow and NumPy. Only the optional text encoder needs torch.

Start with `dataset`, which builds the features of complete groups. It uses `pairs` to choose which records to compare,
`compare` to compare their fields, and `structure` to describe their links. `state` holds what is fitted on the training
data and stored in the model.
"""
