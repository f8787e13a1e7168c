from contextlib import closing

import pyarrow.parquet as pq

from groupcheck.compute.session import Session, backend_for
from groupcheck.store.workdir import WorkDir
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.dataset import build_dataset
from groupcheck.tabular.plan import TabularPlan
from homes import NETWORK, SPEC, homes


def test_both_back_ends_build_the_same_dataset(spark, tmp_path):
    homes(300, 0).to_csv(path := tmp_path / "homes.csv", index=False)
    config = TabularConfig.model_validate({"data": {"path": str(path), "transform": SPEC}, "network": NETWORK})

    def built(name, **flags):
        work = WorkDir(str(tmp_path / name))
        with closing(backend_for("tests", flags, work)) as backend, work.claimed():
            build_dataset(Session(backend, flags | {"workingPath": work.root}, work), config)
        return TabularPlan.for_dataset(work, None).transform.to_json(), pq.read_table(work.path("networkDataset"))

    assert built("embedded") == built("spark", master="local[2]", numPartitions=2)
