"""What people take away from a run: the report, and their own records with entity ids."""
