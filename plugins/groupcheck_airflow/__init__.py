"""The Airflow side of groupcheck.

Airflow imports each file here on its own and under its bare name. So imports are absolute and light, and no file
may be named like another module: an operator.py would replace Python's.
"""

import groupcheck  # noqa: F401 (it installs the hook for renamed arguments, which must come before our modules)
