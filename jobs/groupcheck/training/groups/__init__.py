"""Training a group model: its plan, its data, its loss and its held-out figures."""
