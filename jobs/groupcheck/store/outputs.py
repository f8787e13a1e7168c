"""The names and format versions of everything in a working path."""

from collections.abc import Callable
from dataclasses import dataclass

from groupcheck.store.formats import Stored, Upgrades

# Spark, pandas and pyarrow pass over names that start with an underscore when they read a table.
MANIFEST = "_groupcheck.json"
MODEL = "model.safetensors"
METRICS, METRICS_VERSION = "metrics.json", 1
TEST_METRICS = "testMetrics.json"
EVALUATION, EVALUATION_VERSION = "evaluation.json", 1
REPORT = "report.html"
CHECKPOINTS = "_checkpoints"
TENSORBOARD = "tensorboard"


@dataclass(frozen=True)
class Output:
    """A folder that a step publishes."""

    name: str
    version: int
    step: str
    # Version 1 listed no files. This gives the rows of its tables from the counts that its manifest has.
    rows_in_version_1: Callable[[Stored], dict[str, int]] = lambda _: {}

    @property
    def upgrades(self) -> Upgrades:
        return {1: lambda old: old | {"files": None, "tableRows": self.rows_in_version_1(old)}}


def _input_rows(old: Stored) -> dict[str, int]:
    counts = {"records": "records", "links": "links", "rejects": "rejectedLinks", "oversized": "oversizedGroups"}
    return {table: old[count] for table, count in counts.items() if count in old}


def _dataset_rows(old: Stored) -> dict[str, int]:
    return {"": sum(split["correct"] + split["wrong"] + split["unknown"] for split in old["groups"].values())}


INPUTS = Output("checkedInput", 2, "build_groups", _input_rows)
GROUPS = Output("groups", 2, "build_groups", lambda old: {"": old["records"]})
DATASET = Output("groupDataset", 2, "build_dataset", _dataset_rows)
SCORES = Output("scores", 2, "score", lambda old: {"": old["groups"]})
PAIR_SCORES = Output("pairScores", 2, "score", lambda old: {"": old["groups"]})
ENTITIES = Output("entities", 2, "repair")
CUT_LINKS = Output("cutLinks", 2, "repair", lambda old: {"": old["cutLinks"]})
ENTITY_CHANGES = Output("entityChanges", 2, "repair")
# The entities/ that a run replaces with --previous at its own working path. It is kept until that run ends.
PREVIOUS_ENTITIES = Output("previousEntities", 2, "repair")
OUTPUTS = (INPUTS, GROUPS, DATASET, SCORES, PAIR_SCORES, ENTITIES, CUT_LINKS, ENTITY_CHANGES)
CHECKED_RECORDS, CHECKED_LINKS = f"{INPUTS.name}/records", f"{INPUTS.name}/links"
# These are there only when the manifest counts some, or the config asks for them.
REJECTS, OVERSIZED = f"{INPUTS.name}/rejects", f"{INPUTS.name}/oversized"
TABULAR_DATASET = Output("networkDataset", 2, "train_network", lambda old: {"": sum(old["rows"].values())})


def outputs_of(step: str) -> list[str]:
    files = {"train": [MODEL, METRICS], "evaluate": [EVALUATION, REPORT], "report": [REPORT]}
    return [output.name for output in OUTPUTS if output.step == step] + files.get(step, [])
