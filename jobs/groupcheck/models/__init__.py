"""The graph networks and their file."""
