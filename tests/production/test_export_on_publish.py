"""The audit DAG's export: only a published run writes it, and any task may be run again."""

from pathlib import Path

import pandas as pd
import pytest

from groupcheck.errors import InputError
from groupcheck.outputs.export import writers
from groupcheck.production.publication import publish
from groupcheck.sample import generate
from helpers import write_lines
from production_site import Site, values_in


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.finished("train", "first")
    site.file, site.records = tmp_path / "out/people.csv", Path(site.config).with_name("records.jsonl")
    write_lines(site.records, generate(blocks=25)[0])  # those of the stored outputs
    return site


def audited(site, run_id, **values):
    """An audit that is ready to publish. The stored outputs that stand for its work are told where the records lie."""
    run = site.start("audit", run_id, **{"exportTo": str(site.file)} | values)
    site.work(run)
    manifest = Path(run.work.path("checkedInput/_groupcheck.json"))
    manifest.write_text(manifest.read_text().replace("/sample/records.jsonl", str(site.records)))
    return run


def test_a_held_run_exports_only_once_it_is_released_as_its_log_says(site):
    run = audited(site, "held", maxSplitShare=0, exportRows="entities", exportColumnRules="title=longest")
    with pytest.raises(InputError, match="Held back") as refusal:
        publish(run, run.values)
    assert not site.file.exists()
    released = site.start("audit", "release", **values_in(str(refusal.value)))
    assert publish(released, released.values).figures["exportedRows"] == 79
    assert pd.read_csv(site.file).record_count.sum() == 225


def test_a_retry_finishes_the_export_and_then_needs_no_input(site):
    run, records = audited(site, "audit"), site.records.read_text()
    site.records.write_text(records.partition("\n")[2])
    with pytest.raises(InputError, match=r"is published, but .* was not written.*records gone: 1"):
        publish(run, run.values)
    assert site.latest() == run.work.root and not site.file.exists()
    site.records.write_text(records)
    assert "Exported 225 records" in publish(run, run.values).message
    site.file.unlink()
    assert "Exported 225 records" in publish(run, run.values).message
    site.records.unlink()
    assert "already exported" in publish(run, run.values).message


def test_a_run_that_is_overtaken_exports_nothing(site, monkeypatch):
    older, slow = audited(site, "older"), audited(site, "slow")
    write_csv = writers.write_csv
    monkeypatch.setattr(writers, "write_csv", lambda *given: site.finished("audit", "newer") and write_csv(*given))
    assert "a later run has been published" in publish(slow, slow.values).message
    assert not publish(slow, slow.values).accepted and not publish(older, older.values).accepted
    assert not site.file.exists()


def test_bad_settings_are_refused_at_the_start(site):
    entities = {"exportTo": str(site.file), "exportRows": "entities"}
    for values, message in [
        ({"exportTo": "/data/people.xlsx"}, ".csv or .parquet"),
        ({"exportTo": str(site.records.with_name("links.csv"))}, "part of the input"),
        ({"exportTo": f"{site.root}/latest/people.csv"}, "only what groupcheck's runs write"),
        ({"exportRows": "entities"}, "Name a file in exportTo"),
        (entities | {"exportRule": "newest"}, "Name it in exportNewestBy"),
        (entities | {"exportColumnRules": "titel=longest"}, "which exportColumnRules names. Did you mean title"),
    ]:
        with pytest.raises(InputError, match=message):
            site.start("audit", "bad", **values)
    site.defaults = entities
    site.start("audit", "without the usual export", exportTo=None)
