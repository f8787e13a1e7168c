"""The Spark side: one module a job, and the DataFrame functions that they are made of."""
