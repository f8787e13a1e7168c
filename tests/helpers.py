import contextlib
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck import console
from groupcheck.cli import commands
from groupcheck.config import FieldConfig, load_config
from groupcheck.features.dataset import feature_rows
from groupcheck.features.field import fields_of
from groupcheck.features.state import UNLISTED_COUNT, FeatureState, count_tokens
from groupcheck.resolve.truth import with_record_truth
from groupcheck.steps.runner import run_steps
from groupcheck.store import manifests, schemas
from groupcheck.store.parquet import read_whole
from groupcheck.store.schemas import field_column
from groupcheck.tables import values

ROOT = Path(__file__).parents[1]


def captured(action):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            action()
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


def run_cli(*words):
    return captured(lambda: commands.main([str(word) for word in words]))


def run_step(step, work, **flags):
    def action():
        with console.command():
            arguments = {name: str(value) if isinstance(value, Path) else value for name, value in flags.items()}
            run_steps([step], {"workingPath": str(work), **arguments}, shows_detail=True)

    return captured(action)


def run_program(*words, env=None, **options):
    """Run a program with this interpreter's scripts on the PATH, as in an activated environment."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    return subprocess.run(list(map(str, words)), env=env, capture_output=True, text=True, timeout=1800, **options)


def assert_refused(result, *fragments):
    if isinstance(result, subprocess.CompletedProcess):
        # spark-submit puts both streams of its job on its standard output.
        lines = [line for line in (result.stdout + result.stderr).splitlines() if line.startswith("groupcheck: ")]
        assert "Traceback" not in result.stdout + result.stderr and lines, result
        result = SimpleNamespace(code=result.returncode, err="\n".join(lines))
    assert result.code == 2, result
    assert len(result.err.strip().splitlines()) == 1, result.err
    for fragment in fragments:
        assert fragment in result.err


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def list_anew(folder):
    """Make an output's manifest list the files that a test has put there."""
    path = folder / "_groupcheck.json"
    write_json(path, json.loads(path.read_text()) | manifests.contents(str(folder)))


def config_with(sample, folder, **sections):
    return write_json(folder / "config.json", load_config(str(sample)).model_dump() | sections)


def metrics_of(work):
    return json.loads((work / "metrics.json").read_text())


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_map(folder, key, value):
    table = pq.read_table(folder)
    found = dict(zip(table[key].to_pylist(), table[value].to_pylist(), strict=True))
    assert len(found) == len(table)
    return found


def entities_in(work):
    """Each record's entity, from a working path on any store."""
    table = read_whole(f"{work}/entities", schemas.ENTITIES)
    return dict(zip(table["record_id"].to_pylist(), table["entity_id"].to_pylist(), strict=True))


def records_table(records, fields):
    """Dicts with id, and optionally group and label, as build_dataset hands them to the features."""
    columns = {
        "record_id": [record["id"] for record in records],
        "group_id": [record.get("group", "g") for record in records],
        "label": pa.array([record.get("label") for record in records], pa.string()),
        "entity_size": [1] * len(records),
        "split": [record.get("split", "train") for record in records],
    }
    for name, kind in fields.items():
        column = pa.array(
            [record.get(name) for record in records], values.ARROW_TYPES["text" if kind == "number" else kind]
        )
        columns[field_column(name)] = values.parse(column, FieldConfig(type=kind), name)
    return pa.table(columns)


def fit_state(records, fields, evidence="scores", **options):
    counted = count_tokens(records_table(records, fields), fields, {})
    tokens, counts = counted["token"].to_numpy(), counted["count"].to_numpy()
    listed = counts > UNLISTED_COUNT
    return FeatureState(dict(sorted(fields.items())), evidence, len(records), tokens[listed], counts[listed], **options)


def dataset_of(records, links, state):
    rows = [{"source": min(a, b), "target": max(a, b), "score": score} for a, b, score in links]
    table = records_table(records, state.fields)
    facts = table.select(["record_id", "label", "entity_size"]).append_column("other_id", pa.nulls(len(table)))
    found = feature_rows(table, fields_of(table, state), pa.Table.from_pylist(rows, schemas.LINKS), state)
    return with_record_truth(found, facts)


def pair_matrix(row):
    return np.frombuffer(row["pair_features"], "<f4").reshape(len(row["pair_a"]), -1)


def compile_java(folder, name, source, *options):
    """Gives a jar. Debian's runtime has the compiler's module, but not the command."""
    (folder / f"{name}.java").write_text(source)
    done = run_program("java", "-m", "jdk.compiler/com.sun.tools.javac.Main", *options, f"{name}.java", cwd=folder)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(folder / f"{name}.jar", "w") as jar:
        jar.write(folder / f"{name}.class", f"{name}.class")
    return folder / f"{name}.jar"
