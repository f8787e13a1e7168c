"""Runs that repeat: their folders, the current model and the latest output. Needs neither Spark nor Airflow."""
