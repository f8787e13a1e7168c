"""What an action does. `planning` turns its XML into a `plan`, and `launcher` starts the plan's program."""
