"""Count the Oozie apps in a folder that pass `check` and load in Airflow, and the D-Net parameter files that load.

Nothing in the apps is run or contacted.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from groupcheck import assets
from groupcheck.config.flags import ParameterFile
from groupcheck.errors import InputError
from groupcheck.oozie.app import App, find_apps
from groupcheck.oozie.check import describe


def count(what: str, paths: list, read: Callable) -> None:
    passed = 0
    for path in paths:
        try:
            read(path)
            passed += 1
        except InputError as error:
            print(error)
    print(f"{passed} of {len(paths)} {what}")


def load_in_airflow(root: Path, home: Path) -> None:
    (home / "settings.json").write_text(json.dumps({"oozie": {"apps": str(root)}}))
    os.environ |= {"AIRFLOW_HOME": str(home), "AIRFLOW__GROUPCHECK__SETTINGS": str(home / "settings.json")}
    from airflow.dag_processing.dagbag import DagBag  # imported late, since Airflow reads those variables on import
    from airflow.serialization.serialized_objects import DagSerialization

    bag = DagBag(assets.DAGS / "oozie_apps.py")
    stored = [DagSerialization.from_dict(DagSerialization.to_dict(dag)) for dag in bag.dags.values()]
    refused = sum("refused" in dag.tags for dag in stored)
    print(f"{len(stored) - refused} DAGs load in Airflow, {refused} are refused; import errors: {bag.import_errors}")


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    count("apps pass check", list(find_apps(str(root))), lambda folder: describe(App.load(folder)))
    parameter_files = [path for path in root.rglob("*.json") if b"paramLongName" in path.read_bytes()]
    count("parameter files load", parameter_files, ParameterFile.load)
    with tempfile.TemporaryDirectory() as home:
        load_in_airflow(root, Path(home))
