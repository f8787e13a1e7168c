"""The plan of a table or sequence network's training run: what the driver works out and sends to every rank."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from groupcheck.config.sections import parse_section
from groupcheck.errors import InputError
from groupcheck.pipeline import NETWORK_STEP
from groupcheck.store.outputs import METRICS, MODEL, TABULAR_DATASET, TEST_METRICS
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import TabularConfig, TabularTraining
from groupcheck.tabular.streams import STREAMS
from groupcheck.tabular.transform import Column, Transform, find_roles

# `values` is a row's encoded columns, as little-endian floats. `key` orders the rows and decides their split.
SCHEMA = pa.schema({"key": pa.int64(), "split": pa.string(), "values": pa.binary()})
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class TabularPlan:
    working_path: str
    config: TabularConfig
    transform: Transform
    step: ClassVar[str] = NETWORK_STEP

    @property
    def training(self) -> TabularTraining:
        return self.config.training

    @property
    def results(self) -> list[str]:
        return [TEST_METRICS] if self.training.mode == "testing" else [MODEL, METRICS]

    @classmethod
    def for_stream(cls, work: WorkDir, config: TabularConfig) -> "TabularPlan":
        drawn = STREAMS[str(config.data.stream)](np.random.default_rng(0), 1)
        find_roles(config, list(drawn), f"the stream {config.data.stream}")
        columns = [Column(name=name, length=own.shape[1] if own.ndim > 1 else None) for name, own in drawn.items()]
        return cls(work.root, config, Transform.of(config, list(drawn), columns))

    @classmethod
    def for_dataset(cls, work: WorkDir, config: TabularConfig | None) -> "TabularPlan":
        """Plan to train on networkDataset/ with `config`, or by default with the config that built the dataset.

        A different config must read the same columns in the same way.
        """
        if config and config.data.stream:
            return cls.for_stream(work, config)
        manifest = work.verify(TABULAR_DATASET)
        stored = parse_section(TabularConfig, manifest["config"], work.path(TABULAR_DATASET))
        config = config or stored
        transform = Transform.from_json(config, manifest)
        built, wanted = (
            (own.data.model_dump(exclude={"path"}), own.double_precision, own.training.mode) for own in (stored, config)
        )
        used = {name for own in transform.roles.values() for name in own.inputs + own.targets}
        if built != wanted or not used <= transform.columns.keys():
            raise InputError(f"{work.path(TABULAR_DATASET)} was built for other data. Run groupcheck fit instead.")
        return cls(work.root, config, transform)
