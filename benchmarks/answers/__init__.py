"""Quality against the number of answers, with no labels. The curator is simulated from the true labels."""
