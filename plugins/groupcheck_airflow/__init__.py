"""The Airflow side of groupcheck.

Airflow imports each file here on its own and under its bare name. So imports are absolute and light, and no file
may be named like another module: an operator.py would replace Python's.
"""
