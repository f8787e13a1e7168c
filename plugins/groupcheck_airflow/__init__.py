"""The Airflow side of groupcheck. Airflow imports each file here on its own, so imports are absolute and light."""
