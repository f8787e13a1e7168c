"""Connected components on Spark. `rounds.connected_components` is the entry point."""
