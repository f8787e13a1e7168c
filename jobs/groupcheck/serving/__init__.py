"""Scoring inside any Python process, with no Spark, JVM or Airflow."""
