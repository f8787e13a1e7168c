"""Phones, e-mail addresses, codes and coordinates: their features, and their way from init to the export."""

import json
import math
import random
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import groupcheck
from groupcheck.config import FieldConfig
from groupcheck.curation.review.index.lookups import Index
from groupcheck.curation.review.index.search import search
from groupcheck.features.compare import compare, feature_names
from groupcheck.features.field import prepare_fields
from groupcheck.features.pairs import Pairs
from groupcheck.tables.normal_forms import NORMAL_FORMS
from helpers import assert_refused, entities_in, fit_state, read_map, run_cli, write_json
from review_site import indexed_copy

PLACE = {"type": "coordinates", "latitude": "lat", "longitude": "lon"}
FIELDS = {"name": "name", "mobile": "phone", "contact": "email", "plz": "code", "lat, lon": PLACE}


def compared(kind, one, other):
    state = fit_state([{"id": "r", "f": one}] * 9, {"f": kind})
    features = compare(prepare_fields({"f": pa.array([one, other], pa.string())}, state), Pairs(*np.array([[0], [1]])))
    return dict(zip((name[1:] for name in feature_names("", kind, False)), features[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("kind", "value", "same", "near", "far"),
    [
        ("code", "AB5 4TJ", "ab54tj", "AB5 4TK", "LS1 9QP"),
        ("phone", "+44 20 7946 0958", "(020) 7946-0958", "7946 0958", "0113 496 0123"),
        ("email", "ann.lee@x.org", "Ann.Lee@X.org", "annlee@y.org", "bo@z.com"),
    ],
)
def test_a_spelling_is_no_difference_and_a_slip_a_small_one(kind, value, same, near, far):
    assert compared(kind, value, same) == compared(kind, value, value)
    assert 1 > compared(kind, value, near)["editSimilarity"] > 0.6 > compared(kind, value, far)["editSimilarity"]
    assert not any(compared(kind, value, "?!").values())


def test_only_two_extensions_conflict():
    none, other = (compared("phone", "020 7946 0958 x12", f"+442079460958{end}") for end in ("", " ext. 34"))
    assert none["value.cosine"] == other["value.cosine"] == 1
    assert none["endings.conflict"] == 0 < other["endings.conflict"]


def test_the_gap_is_the_distance_on_the_globe():
    for one, other, km in [("51.5074, -0.1278", "48.8566, 2.3522", 343.6), ("0, 179.995", "0, -179.995", 1.112)]:
        assert math.expm1(compared("coordinates", one, other)["gap"]) / 10 == pytest.approx(km, rel=1e-3)


def test_any_two_close_points_share_a_cell_and_no_distant_ones_do():
    rng = np.random.default_rng(0)
    points = rng.uniform([-89, -179], [89, 179], (500, 2))
    near, far = points + rng.uniform(-0.00099, 0.00099, points.shape), points + rng.choice([-0.0031, 0.0031], (500, 2))
    column = pa.array([f"{north:.6f}, {east:.6f}" for north, east in np.concatenate([points, near, far])])
    fields = prepare_fields({"f": column}, fit_state([], {"f": "coordinates"}))
    shared = compare(fields, Pairs(np.tile(np.arange(500), 2), np.arange(500, 1500)))[1]
    assert shared[:500].all() and not shared[500:].any()


@pytest.mark.parametrize("kind", NORMAL_FORMS)
def test_any_text_gives_finite_features_that_do_not_depend_on_the_batch(kind, rounds):
    rng, state = random.Random(2), fit_state([], {"f": kind})
    pieces = [*"0123456789+-., /@°'x#NW\0²٣İ", "00", "020 7946 0958", "5.5, 7", "a@b.c", "xn--", "e-9", "N/A", "1-800-"]
    texts = [
        None,
        "5.5, 7",
        "5, 7",
        *("".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(min(rounds, 20_000))),
    ]

    def features(values):
        pairs = Pairs(np.arange(len(values) - 1), np.arange(1, len(values)))
        return compare(prepare_fields({"f": pa.array(values, pa.string())}, state), pairs)

    assert np.isfinite(together := features(texts)).all() and together.any()
    for at in range(100):
        assert features(texts[at : at + 2])[:, 0] == pytest.approx(together[:, at])


def test_a_config_without_two_columns_is_stored_without_their_keys():
    assert not FieldConfig(type="name").model_dump().keys() & {"latitude", "longitude"}
    assert FieldConfig.model_validate(FieldConfig.model_validate(PLACE).model_dump()).point_columns == ("lat", "lon")


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Each has three records in three spellings. The matcher missed some, and linked some strangers."""
    rng, folder, records, links = random.Random(3), tmp_path_factory.mktemp("shops"), [], []
    words = ["".join(rng.choices("abcdefghik", k=6)) for _ in range(50)]
    for shop in range(300):
        name = " ".join(rng.sample(words, 2))
        phone, plz = rng.randrange(10**7, 10**8), rng.randrange(60) * 911 + 1067
        address = f"{name.replace(' ', '.')}@{rng.choice(words)}.example"
        north, east = rng.uniform(50, 51), rng.uniform(-1, 1)
        for copy, mobile in enumerate([f"+49 171 {phone}", f"0171/{phone}", f"0171{phone}"]):
            contact = [address, address.upper(), f"mailto:{address}"][copy]
            record = {"id": f"s{shop}_{copy}", "name": f"{name} Ltd", "mobile": mobile, "contact": contact}
            place = {"lat": f"{north + rng.gauss(0, 1e-4):.5f}", "lon": f"{east + rng.gauss(0, 1e-4):.5f}"}
            records.append(record | {"plz": f"{plz:05}" if copy else str(plz)} | place)
        links += [(f"s{shop}_0", f"s{shop}_1", 0.95)]
        links += [(f"s{shop}_{copy}", f"s{shop}_2", 0.9) for copy in range(1 + (shop % 3 > 0)) if shop % 10]
        links += [(f"s{shop}_0", f"s{shop - 1}_0", 0.8)] * (shop % 20 == 5)
    records[3] |= {"mobile": "ex-directory", "lat": ""}
    pd.DataFrame(records).to_csv(folder / "records.csv", index=False)
    pd.DataFrame(links, columns=["source", "target", "score"]).to_csv(folder / "links.csv", index=False)
    started = run_cli("init", folder / "records.csv", folder / "links.csv", "--config", folder / "config.json")
    ran = run_cli("run", "--config", folder / "config.json", "--workingPath", folder / "work")
    assert ran.code == 0, ran.err
    return folder, records, started.out, ran.out + ran.err


def test_init_finds_them_and_a_run_splits_and_joins_by_them(shops):
    folder, records, advice, log = shops
    assert json.loads((folder / "config.json").read_text())["fields"] == FIELDS and "Left out" not in advice
    assert "1 values of \"mobile\", such as 'ex-directory'" in log
    entities = entities_in(folder / "work")
    assert np.mean([entities[record["id"]] == record["id"][:-1] + "0" for record in records]) > 0.98
    page = (folder / "work/report.html").read_text()
    assert records[15]["mobile"] in page and f"{records[15]['lat']}, {records[15]['lon']}" in page


def test_the_scorer_gives_the_runs_score(shops):
    folder, records, *_ = shops
    links = pd.read_csv(folder / "links.csv").query("source.str.match('s[45]_')").to_dict("records")
    group = [record | {"lat": float(record["lat"])} for record in records[12:18]]
    found = groupcheck.Scorer.load(folder / "work/model.safetensors").score_group(group, links)
    assert found.p_correct == pytest.approx(read_map(folder / "work/scores", "group_id", "p_correct")["s4_0"], abs=1e-5)


def test_drift_notices_a_point_that_has_lost_a_column(shops, tmp_path):
    folder, records, *_ = shops
    pd.DataFrame(records).assign(lon=None).to_parquet(tmp_path / "records.parquet")
    config = json.loads((folder / "config.json").read_text())
    config["records"]["path"], config["links"]["path"] = "records.parquet", str(folder / "links.csv")
    flags = "--workingPath", tmp_path / "work", "--model", folder / "work/model.safetensors"
    result = run_cli("run", "--config", write_json(tmp_path / "config.json", config), *flags)
    assert result.code == 0, result.err
    assert (
        "was 99.9% in the model's training data, and is 0%" in (tmp_path / "work/entities/_groupcheck.json").read_text()
    )


def test_a_frame_with_typed_columns_gets_the_same_entities(shops):
    folder = shops[0]
    result = groupcheck.repair(pd.read_csv(folder / "records.csv"), pd.read_csv(folder / "links.csv"))
    assert dict(zip(result.entities.record_id, result.entities.entity_id, strict=True)) == entities_in(folder / "work")


def test_the_review_app_finds_any_spelling_and_shows_what_was_written(shops):
    folder, records, *_ = shops
    with closing(Index(str(next(indexed_copy(folder / "work", folder / "copy").rglob("index-*.sqlite"))))) as index:
        found = search(index, f"0049 (0)171-{records[2]['mobile'][4:8]} {records[2]['mobile'][8:]}").records
        assert {record.id: record.values[1] for record in found} == {row["id"]: row["mobile"] for row in records[:3]}
        assert index.usual_likeness["mobile"] > 0.95 and 0.7 < index.usual_likeness["lat, lon"] < 1


def test_the_export_counts_spellings_together_and_notices_a_moved_point(shops, tmp_path):
    folder, records, *_ = shops
    flags = "export", "--workingPath", folder / "work", "--rows", "entities"
    assert (result := run_cli(*flags, tmp_path / "shops.parquet")).code == 0, result.err
    rows = pd.read_parquet(tmp_path / "shops.parquet").set_index("entity_id")
    assert rows.loc["s1_0", "mobile"] == records[4]["mobile"]
    written = (folder / "records.csv").read_text()
    try:
        (folder / "records.csv").write_text(written.replace(records[6]["lon"], "9.9"))
        assert_refused(run_cli(*flags, tmp_path / "moved.csv"), "rows with another")
    finally:
        (folder / "records.csv").write_text(written)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"longitude": None}, "two different columns"),
        ({"longitude": "lng"}, 'no column "lng", which fields.place.longitude names'),
        ({"type": "number"}, "latitude is an option of coordinates"),
    ],
)
def test_a_point_needs_both_its_columns(shops, place, message):
    config = json.loads((shops[0] / "config.json").read_text()) | {"fields": {"place": PLACE | place}}
    assert_refused(run_cli("check", "--config", write_json(shops[0] / "other.json", config)), message)
