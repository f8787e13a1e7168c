"""The Airflow side of groupcheck.

Airflow imports each file here separately, as a top-level module. So imports must be absolute and light, and no file
may share its name with another module: an operator.py would replace the standard library's.
"""
