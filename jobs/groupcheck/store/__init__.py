"""The working path: files, the lock, manifests, table schemas and format versions."""
