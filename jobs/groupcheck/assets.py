"""Where params/, dags/ and the job scripts are: inside the installed package, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parents[1]
PARAMS = ROOT / "params"
JOBS = ROOT / "jobs"
DAGS = ROOT / "dags"
