import json
import re

import pandas as pd
from selenium.webdriver.support.select import Select

from groupcheck.report import limits
from groupcheck.report.page import render_page
from groupcheck.sample import CONFIG, generate
from helpers import run_cli, write_json, write_lines

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><!-- {{ 7 * 7 }} &amp;"
TOTALS = dict.fromkeys(
    ["records", "links", "groups", "likelyWrong", "cut", "splitGroups", "recordsSplitOff", "cutLinks"], 0
)


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def assert_quiet(browser):
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_page_shows_the_most_doubted_group_as_the_tables_have_it(trained, browser):
    browser.get((trained.work / "report.html").as_uri())
    group = pd.read_parquet(trained.work / "scores").sort_values("p_correct").iloc[0]
    members = pd.read_parquet(trained.work / "entities").query("group_id == @group.group_id")
    cut = pd.read_parquet(trained.work / "cutLinks").query("group_id == @group.group_id")
    assert find(browser, "#detail h3")[0].text == f"Group {group.group_id}"
    assert len(find(browser, ".graph .record")) == len(find(browser, "tr[data-record]")) == len(members)
    assert len({dot.get_attribute("fill") for dot in find(browser, ".graph circle")}) == members.entity_id.nunique()
    assert len(find(browser, ".graph line.cut")) == len(cut) > 0
    assert {name.text for name in find(browser, ".gap b")} & {"coauthors", "affiliation", "venue", "name", "year"}
    assert len(find(browser, ".plots svg")) == 4
    auc = json.loads((trained.work / "metrics.json").read_text())["test"]["auc"]
    assert f"{auc:.3f}" in find(browser, ".headline")[0].text
    find(browser, ".graph .record")[1].click()
    assert [row.get_attribute("data-record") for row in find(browser, "tr.picked")] == ["1"]
    assert_quiet(browser)


def test_search_and_sort(trained, browser):
    browser.get((trained.work / "report.html").as_uri())
    Select(find(browser, "#sort")[0]).select_by_value("largest")
    sizes = [int(size) for size in re.findall(r"(\d+) records", find(browser, "#list")[0].get_attribute("innerText"))]
    assert len(sizes) == limits.GROUPS and sizes == sorted(sizes, reverse=True)
    wanted = pd.read_parquet(trained.work / "scores").sort_values("p_correct").group_id.iloc[5]
    find(browser, "#search")[0].send_keys(wanted.upper())
    assert len(find(browser, "#list li")) == 1 and wanted in find(browser, "#detail h3")[0].text
    find(browser, "#search")[0].send_keys(" zzzz")
    assert "No listed group" in find(browser, "#detail")[0].text
    assert_quiet(browser)


def test_a_group_that_the_model_passed_shows_that_labels_prove_it_wrong(trained, browser):
    browser.get((trained.work / "report.html").as_uri())
    missed = pd.read_parquet(trained.work / "scores").query("labels_prove == 'wrong'").nlargest(1, "p_correct").iloc[0]
    assert missed.p_correct > 0.5
    find(browser, "#search")[0].send_keys(missed.group_id)
    assert "The labels prove it wrong" in find(browser, "#detail")[0].text
    assert "proved wrong" in find(browser, "#list")[0].text


def test_a_large_group_of_markup_is_sampled_and_stays_text(trained, browser, tmp_path):
    records = [
        record | {"id": MARKUP + record["id"], "title": MARKUP * 50} for record in generate(blocks=200)[0][:1200]
    ]
    write_lines(tmp_path / "records.jsonl", records)
    links = [{"source": records[n // 2]["id"], "target": records[n]["id"], "score": 0.4} for n in range(1, 1200)]
    write_lines(tmp_path / "links.jsonl", links)
    config = write_json(tmp_path / "config.json", CONFIG | {"links": CONFIG["links"] | {"path": "links.jsonl"}})
    result = run_cli(
        "run", "--config", config, "--workingPath", tmp_path, "--model", trained.work / "model.safetensors"
    )
    assert result.code == 0, result.err
    browser.get((tmp_path / "report.html").as_uri())
    shown = find(browser, "#detail")[0].get_attribute("textContent")
    assert MARKUP in shown and f"showing {limits.RECORDS} records" in shown and "1,200 records" in shown
    assert (browser.title, find(browser, "img")) == ("groupcheck report", [])
    assert_quiet(browser)


def test_the_page_stays_under_10_mb_and_opens_with_no_groups(trained, browser, tmp_path):
    metrics = json.loads((trained.work / "metrics.json").read_text())
    records = [{"values": ["<" * limits.CHARACTERS] * limits.FIELDS}] * limits.RECORDS
    long_run = metrics | {"history": metrics["history"] * 50_000}
    assert 7e6 < len(render_page(TOTALS, long_run, ["x" * 10**6] * limits.FIELDS, [{"records": records}] * 300)) < 1e7

    (tmp_path / "empty.html").write_bytes(render_page(TOTALS, metrics, [], []))
    browser.get((tmp_path / "empty.html").as_uri())
    assert "no group" in find(browser, "#detail")[0].text
    assert_quiet(browser)


def test_joins_are_shown_as_the_tables_have_them(joined, browser):
    browser.get((joined.work / "report.html").as_uri())
    joins, entities = (pd.read_parquet(joined.work / name) for name in ("joins", "entities"))
    assert f"{len(joins):,}" in find(browser, ".headline")[0].text
    assert "labelled misses" in find(browser, "#join-quality")[0].text
    weakest = joins.nsmallest(1, "p_same").iloc[0]
    members = entities.query("entity_id == @weakest.entity_id")
    assert find(browser, "#join-detail h3")[0].text == f"Entity {weakest.entity_id}"
    assert len(find(browser, "#join-detail tr[data-record]")) == len(members)
    assert len(find(browser, "#join-detail tbody th")) == members.group_id.nunique() > 1
    count = (joins.entity_id == weakest.entity_id).sum()
    assert len(find(browser, "#join-detail line.joined")) == len(find(browser, "#join-detail .joins li")) == count
    find(browser, "#join-detail .record")[1].click()
    assert len(find(browser, "#join-detail tr.picked")) == len(find(browser, "tr.picked")) == 1

    by_labels = joins[joins.groupby("entity_id").reason.transform(lambda own: (own == "label").all())]
    find(browser, "#join-search")[0].send_keys(by_labels.entity_id.value_counts().index[0])
    assert "Joined by equal labels" in find(browser, "#join-detail")[0].text
    assert len(find(browser, "#join-list li")) == 1 and len(find(browser, "#list li")) > 1
    assert_quiet(browser)
