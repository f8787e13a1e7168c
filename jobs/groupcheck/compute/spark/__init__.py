"""Starting Spark and the training ranks, and the DataFrame functions that the steps are made of."""
