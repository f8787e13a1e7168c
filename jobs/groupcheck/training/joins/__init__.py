"""Training the join network, after the group model. It runs on the same loop, loader and engines."""
