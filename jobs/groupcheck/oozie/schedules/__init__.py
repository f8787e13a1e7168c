"""Coordinators: when an action is due, and which data it waits for. Start with `coordinator`."""
