"""Records and links to features, in Arrow and NumPy. Nothing here needs Spark or torch."""
