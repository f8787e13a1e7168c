"""The model for few labels or none: the adapted network, with a correction that answers teach. Start with `fit`."""
