"""Finding anything in the review app, and seeing why. The output tables are the oracle."""

import random

import pandas as pd
import pytest

from helpers import ROOT
from odd_records import LARGE, MARKUP, NAMED, OVERSIZED
from review_site import Refused, copy_of, indexed_copy, reviewing


@pytest.fixture(scope="module")
def app(indexed, tmp_path_factory):
    with reviewing(copy_of(indexed, tmp_path_factory.mktemp("finding") / "work")) as client:
        yield client


@pytest.fixture(scope="module")
def odd_app(odd, tmp_path_factory):
    with reviewing(indexed_copy(odd, tmp_path_factory.mktemp("odd") / "work")) as client:
        yield client


@pytest.fixture(scope="module")
def records(joined):
    return joined.records.join(pd.read_parquet(joined.work / "entities").set_index("record_id"))


def listed(app, by):
    pages = range(1, app.get("browse", by=by)["pages"] + 1)
    return [item for page in pages for item in app.get("browse", by=by, page=page)["items"]]


def best(app, text):
    return [item["record"]["id"] for item in app.get("search", q=text)["items"] if "record" in item]


def test_the_lists_reach_every_split_and_join_in_order(app, joined, records):
    parts = records.groupby("group_id").entity_id.nunique()
    assert sorted(item["id"] for item in listed(app, "splits")) == sorted(parts[parts > 1].index)
    weakest = pd.read_parquet(joined.work / "joins").groupby("entity_id").p_same.min()
    joins = listed(app, "joins")
    assert {item["id"]: item["pCorrect"] for item in joins} == weakest.to_dict()
    assert [item["pCorrect"] for item in joins] == sorted(weakest)
    p_correct = pd.read_parquet(joined.work / "scores").p_correct
    assert [item["pCorrect"] for item in listed(app, "doubt")] == sorted(p_correct)
    assert abs(app.get("browse", by="closest")["items"][0]["pCorrect"] - 0.5) == (p_correct - 0.5).abs().min()
    assert app.get("browse", by="size")["items"][0]["size"] == records.entity_id.value_counts().max()
    assert app.get("browse", by="changes")["isFirstRun"]


def test_any_record_is_found_first_by_its_id_or_by_its_values(app, records):
    for own_id, own in records.sample(25, random_state=1).iterrows():
        assert best(app, f" {own_id.upper()} ")[0] == best(app, own.title.upper())[0] == own_id
        assert records.name[best(app, own["name"].swapcase())[0]] == own["name"]
        assert own.entity_id in set(records.entity_id[best(app, f"{own.title[:-2]} {own.year}")])
    group = records.query("group_id != entity_id").group_id.iloc[0]
    assert ("group", group) in [(item["kind"], item["id"]) for item in app.get("search", q=group)["items"]]
    assert app.get("search", q="journal")["isCut"] and app.get("search", q="zzzz")["count"] == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lukasz emile ostby", "a/b?c=d&e#f %41"),
        ("ØSTBY, Łukasz", "a/b?c=d&e#f %41"),
        ("lukasz ostbi", "a/b?c=d&e#f %41"),
        ("007", "007"),
        ("7", "7"),
        ("-5", "-5"),
        ("النور", "007"),
        ("张 伟", "张"),
        ("ольга иовович", "+1"),
        ("ana lin", "near1"),
    ],
)
def test_search_is_blind_to_case_accents_and_order(odd_app, text, expected):
    assert best(odd_app, text)[0] == expected


def test_an_exact_name_comes_before_its_mentions_and_no_text_is_an_operator(odd_app):
    found = best(odd_app, "ana li")
    assert found[0] in ("007", "7") and "near1" in found
    for text in ('"', "a AND", "NEAR(a b)", "*", "words:a", "'; --", "\0", "§i", MARKUP, "x " * 900):
        assert odd_app.send("search", params={"q": text}).ok


def test_a_group_and_an_entity_hold_what_the_tables_say(app, joined, records):
    cuts, joins = (pd.read_parquet(joined.work / name) for name in ("cutLinks", "joins"))
    links, reasons = pd.read_parquet(joined.work / "checkedInput/links"), set()
    labels = records.dropna(subset="orcid").groupby(["group_id", "entity_id"]).orcid.first()
    for kind in ("group", "entity"):
        for own_id in records[f"{kind}_id"].sample(25, random_state=2):
            members, page = set(records.index[records[f"{kind}_id"] == own_id]), app.get(kind, id=own_id)
            if page["pages"] > 1:
                continue
            ids = [own["id"] for own in page["records"] + page["outside"]]
            assert set(ids[: page["size"]]) == members

            def ends(edges, ids=ids):
                return sorted((ids[a], ids[b]) for a, b, *_ in edges)

            def touching(table, how=any, members=members):
                return sorted(
                    pair for pair in zip(table.source, table.target, strict=True) if how(own in members for own in pair)
                )

            cut = [link for link in page["links"] if link[3] is not None]
            assert ends(cut) == touching(cuts) and ends(page["joins"]) == touching(joins)
            assert set(ends(page["links"])) == {*touching(links, all), *touching(cuts)}
            for a, b, _, _, reason in cut:
                is_labelled = all(tuple(records.loc[ids[end], ["group_id", "entity_id"]]) in labels for end in (a, b))
                assert reason == ("label" if is_labelled else "model")
                reasons.add(reason)
    assert reasons == {"label", "model"}


def test_any_two_records_have_a_true_reason(app, records):
    chance, seen = random.Random(3), set()
    blocks = [list(own.index) for _, own in records.groupby("block") if len(own) > 1]
    for _ in range(150):
        a, b = chance.sample(chance.choice(blocks), 2)
        one, other, found = records.loc[a], records.loc[b], app.get("pair", a=a, b=b)
        is_together, is_labelled = one.entity_id == other.entity_id, pd.notna(one.orcid)
        assert found["reason"] == ("label" if is_labelled else "model") or "merge" in found["sentences"][-1], found
        assert bool(found["likeness"]) == (found["reason"] == "model")
        if is_together and one.group_id != other.group_id:
            path = [records.group_id[list(join["edge"][:2])].tolist() for join in found["joins"]]
            assert one.group_id in path[0] and other.group_id in path[-1]
        seen.add((is_together, one.group_id == other.group_id, is_labelled))
    assert len(seen) == 8


def test_a_join_that_came_close_says_how_close(app, joined, records):
    choices = pd.read_parquet(joined.work / "joinChoices").query("margin < 0 and p_same > 0.05")
    apart = choices[records.entity_id[choices.source].values != records.entity_id[choices.target].values]
    nearest = apart.nlargest(1, "margin").iloc[0]
    said = app.get("pair", a=nearest.target, b=nearest.source)["sentences"][-1]
    assert f"{nearest.p_same:.1%} likely" in said and float(said.split()[-1].rstrip("%.")) > 100 * nearest.p_same


def test_a_large_group_comes_in_pages_and_an_oversized_one_says_so(odd_app):
    oversized, large = odd_app.get("browse", by="groupSize")["items"][:2]
    assert (oversized["size"], oversized["pCorrect"], large["size"]) == (OVERSIZED, None, LARGE)
    pages = [odd_app.get("group", id=large["id"], page=number)["records"] for number in (1, 2, 3)]
    assert len({own["id"] for page in pages for own in page}) == LARGE
    assert odd_app.get("group", id=large["id"], record=pages[2][0]["id"])["page"] == 3
    assert odd_app.get("entity", id="big000")["groups"][0]["pCorrect"] is None
    assert odd_app.get("pair", a="big001", b="big002")["reason"] == "oversized"
    assert 'no "merge"' in odd_app.get("pair", a="7", b="near1")["sentences"][-1]


def test_a_record_is_titled_by_its_name_and_not_by_the_first_field(odd_app):
    assert {own: odd_app.get("record", id=own)["title"] for own in NAMED} == {own: NAMED[own]["name"] for own in NAMED}
    with pytest.raises(Refused, match=r"404.*no entity 'nothing'"):
        odd_app.get("entity", id="nothing")


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4", "v5"])
def test_the_outputs_of_every_format_version_open(version, tmp_path):
    work = indexed_copy(ROOT / "tests/stored" / version / "work", tmp_path / "work")
    cut = pd.read_parquet(work / "cutLinks").iloc[0]
    with reviewing(work) as app:
        assert app.get("group", id=cut.group_id)["parts"] > 1 and best(app, cut.source)[0] == cut.source
        assert app.get("pair", a=cut.source, b=cut.target)["reason"] in ("label", "model", "verdict")
        app.say(cut.source, cut.target, "same")
        assert app.get("pair", a=cut.source, b=cut.target)["implied"] is True
        assert (app.question() is not None) == (version == "v5")
