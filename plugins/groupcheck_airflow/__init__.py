"""The Airflow side of groupcheck.

Airflow imports each file here separately, as a top-level module. So imports must be absolute and light, and no file
may share its name with another module: an operator.py would replace the standard library's.
"""

import groupcheck  # noqa: F401 (it installs the hook for renamed arguments, which must come before our modules)
