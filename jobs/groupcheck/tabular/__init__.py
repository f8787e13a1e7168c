"""Table and sequence networks, from their config to their predictor."""
