"""init on several tables of records, whose ids start at 1 in each."""

import json
import random

import pandas as pd
import pytest

from helpers import assert_refused, read_map, run_cli, run_step

UNNAMED = "__splink__input_table_0", "__splink__input_table_1"


def world(seed=0, sizes=(60, 60), shared=30):
    """Tables of people. The first `shared` people are in all of them, and `rows` has those people's ids in each."""
    chance = random.Random(seed)

    def word():
        return "".join(chance.choice("bdgklmnprstv") + chance.choice("aeiou") for _ in range(3)).title()

    def person():
        born = f"19{chance.randrange(40, 99)}-0{chance.randrange(1, 9)}-{chance.randrange(10, 28)}"
        city, email = chance.choice(["Leeds", "York", "Bath", "Hull"]), f"{word()}@example.com"
        return {"first_name": word(), "surname": word(), "dob": born, "city": city, "email": email}

    people, tables, rows = [person() for _ in range(shared)], [], []
    for size in sizes:
        ids = chance.sample(range(1, size + 1), size)
        table = pd.DataFrame(people + [person() for _ in range(size - shared)])
        tables.append(table.assign(unique_id=ids).sort_values("unique_id")[["unique_id", *table]])
        rows.append(ids[:shared])
    return tables, rows


def predictions(rows, names):
    """Links from each table to the next."""
    ends = zip(names, names[1:], rows, rows[1:], strict=False)
    columns = "source_dataset_l", "source_dataset_r", "unique_id_l", "unique_id_r"
    return pd.concat(pd.DataFrame(dict(zip(columns, each, strict=True))) for each in ends)


def init(folder, tables, links, names=None):
    for name, table in (tables | {"links": links}).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    arguments = [f"{names[name]}={folder}/{name}.csv" if names else folder / f"{name}.csv" for name in tables]
    (folder / "config.json").unlink(missing_ok=True)
    result = run_cli("init", *arguments, folder / "links.csv", "--config", folder / "config.json")
    result.config = json.loads((folder / "config.json").read_text()) if result.code == 0 else None
    return result


def files(result):
    assert result.code == 0, result.err
    return {name: table["path"].removesuffix(".csv") for name, table in result.config["records"]["tables"].items()}


def groups(folder):
    result = run_step("build_groups", folder / "work", config=folder / "config.json")
    assert result.code == 0, result.err
    found = pd.Series(read_map(folder / "work/groups", "record_id", "group_id"))
    return {frozenset(ids.index) for _, ids in found.groupby(found) if len(ids) > 1}


def expected(rows, names):
    return {
        frozenset(f"{name}-__-{each}" for name, each in zip(names, ids, strict=True)) for ids in zip(*rows, strict=True)
    }


def test_files_are_named_by_their_names_and_their_columns_are_matched(tmp_path):
    (crm, billing), rows = world(shared=40)
    own = {"unique_id": "account", "first_name": "FirstName", "surname": "last_name", "dob": "geboren", "email": "to"}
    billing = (
        billing.rename(columns=own).drop(columns="city").assign(to=lambda rows: "b" + rows["to"], paid="2024-01-02")
    )
    result = init(tmp_path, {"CRM": crm, "billing": billing}, predictions(rows, ["crm", "billing"]))
    assert result.config["records"]["tables"] == {
        "crm": {"path": "CRM.csv", "columns": {"paid": None}},
        "billing": {"path": "billing.csv", "columns": own | {"city": None}},
    }
    assert "geboren as dob" in result.out and "billing.csv lacks city" in result.out and "duplicateFree" in result.out
    assert groups(tmp_path) == expected(rows, ["crm", "billing"])


@pytest.mark.parametrize("seed", range(25))
def test_any_order_of_files_gets_the_right_names_or_a_refusal(tmp_path, seed):
    chance = random.Random(seed)
    count, shared = chance.choice([2, 2, 3, 4]), chance.choice([1, 3, 8, 20, 40])
    tables, rows = world(seed, [shared + chance.choice([0, 5, 40]) for _ in range(count)], shared)
    names, order = [f"__splink__input_table_{place}" for place in range(count)], chance.sample(range(count), count)
    result = init(tmp_path, {f"t{place}": tables[place] for place in order}, predictions(rows, names))
    if result.code and shared < 20:
        assert_refused(result, "Cannot tell which table")
    elif rows[0] != rows[1]:  # or else either order is right
        assert files(result) == {name: f"t{place}" for place, name in enumerate(names)}


def test_too_few_links_need_names_or_the_values_that_splink_keeps(tmp_path):
    (a, b), rows = world(shared=3)
    links = predictions(rows, UNNAMED)
    assert_refused(init(tmp_path, {"b": b, "a": a}, links), "Cannot tell which table", "NAME=FILE")
    right = dict(zip(UNNAMED, "ab", strict=True))
    assert files(init(tmp_path, {"b": b, "a": a}, links, dict(zip("ab", UNNAMED, strict=True)))) == right
    kept = a.set_index("unique_id")["surname"][rows[0]].tolist()
    assert files(init(tmp_path, {"b": b, "a": a}, links.assign(surname_l=kept, surname_r=kept))) == right


@pytest.mark.parametrize("link_type", ["link_only", "link_and_dedupe"])
def test_splinks_own_predictions_and_clusters(tmp_path, link_type):
    splink = pytest.importorskip("splink")
    from splink.comparison_library import ExactMatch

    (a, b), rows = world(shared=4)
    settings = splink.SettingsCreator(link_type, [ExactMatch("surname"), ExactMatch("dob")], [splink.block_on("email")])
    database = splink.DuckDBAPI()
    linker = splink.Linker([database.register(a), database.register(b)], settings, log_level="ERROR")
    links = linker.inference.predict()
    for output in (links, linker.clustering.cluster_pairwise_predictions_at_threshold(links, 0.5)):
        result = init(tmp_path, {"b": b, "a": a}, output.as_pandas_dataframe())
        assert files(result) == dict(zip(UNNAMED, "ab", strict=True))
        assert groups(tmp_path) == expected(rows, UNNAMED)


def test_swapped_wrong_and_missing_files_are_refused(tmp_path):
    (crm, billing, shop), rows = world(sizes=(60, 50, 50))
    links = predictions(rows[:2], ["crm", "billing"])
    assert_refused(init(tmp_path, {"crm": billing, "billing": crm}, links), "swapped")
    assert_refused(init(tmp_path, {"crm": crm, "other": world(1)[0][0]}, links), "Cannot tell which table", "'billing'")
    three = predictions(rows, ["crm", "billing", "shop"])
    assert_refused(init(tmp_path, {"crm": crm, "billing": billing}, three), "several datasets", "'shop'")
    result = init(tmp_path, {"a": shop, "b": billing, "c": crm}, links)
    assert files(result) == {"a": "a", "billing": "b", "crm": "c"} and "name no record of" in result.out


def test_a_table_keeps_its_own_column_of_datasets(tmp_path):
    (a, b), rows = world()
    assert init(tmp_path, {"a": a.assign(source_dataset="x"), "b": b}, predictions(rows, "xy")).code == 0
    assert groups(tmp_path) == expected(rows, "xy")


@pytest.mark.parametrize("columns", [("source", "target"), ("a", "b")])
def test_links_without_datasets_go_from_one_table_to_the_other(tmp_path, columns):
    (a, b), rows = world()
    result = init(tmp_path, {"b": b, "a": a}, pd.DataFrame(dict(zip(columns, rows, strict=True))))
    name_of = {file: name for name, file in files(result).items()}
    assert groups(tmp_path) == expected(rows, [name_of["a"], name_of["b"]])


def test_links_without_datasets_are_refused_unless_all_go_one_way(tmp_path):
    (a, b), (left, right) = world(shared=50)
    for ends in (
        (left[:40] + right[40:], right[:40] + left[40:]),  # some go back
        (left, left[::-1]),  # strangers
        (left[:3], right[:3]),  # too few to tell
    ):
        links = pd.DataFrame({"source": ends[0], "target": ends[1]})
        assert_refused(init(tmp_path, {"a": a, "b": b}, links), "have ids in common", "source_dataset_l")
    result = init(tmp_path, {"crm": a, "shop": b}, pd.DataFrame({"shop_id": right[:3], "crm_id": left[:3]}))
    assert [result.config["links"][key] for key in ("sourceDataset", "targetDataset")] == ["shop", "crm"]


def test_tables_with_no_id_in_common_need_no_datasets(tmp_path):
    (a, b), (left, right) = world()
    right = [f"b{each}" for each in right]
    b = b.assign(unique_id="b" + b["unique_id"].astype(str)).rename(columns={"unique_id": "key"})
    result = init(tmp_path, {"a": a, "b": b}, pd.DataFrame({"source": left, "target": right}))
    assert "dataset" not in result.config["records"] and "Left out" not in result.out
    assert groups(tmp_path) == {frozenset(map(str, pair)) for pair in zip(left, right, strict=True)}


def test_dedupes_groups_name_the_files_by_number(tmp_path):
    tables, rows = world()
    output = pd.concat(
        pd.DataFrame({"Cluster ID": range(30), "Link Score": 0.9, "source file": number, "unique_id": ids})
        for number, ids in enumerate(rows)
    )
    assert files(init(tmp_path, {"b": tables[1], "a": tables[0]}, output)) == {"0": "a", "1": "b"}
    assert groups(tmp_path) == expected(rows, "01")


def test_a_leak_is_found_although_ids_collide(tmp_path):
    tables, rows = world()
    tables = [
        table.assign(master_id=table["unique_id"].map({each: 7000 + place for place, each in enumerate(ids)}))
        for table, ids in zip(tables, rows, strict=True)
    ]
    result = init(tmp_path, dict(zip("ab", tables, strict=True)), predictions(rows, "ab"))
    assert "master_id follows the groups too well" in result.out
