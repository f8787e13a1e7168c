"""Find the wrong groups in a deduplication."""
