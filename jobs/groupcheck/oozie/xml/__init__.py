"""Reading an app's files: XML, properties, and the paths that they name."""
