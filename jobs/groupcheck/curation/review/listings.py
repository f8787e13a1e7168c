"""The lists of groups and entities: to browse, and as the results of a search."""

from collections import defaultdict
from typing import Any, Literal

from groupcheck.curation.review.index.lookups import Index, Kind
from groupcheck.curation.review.index.search import search
from groupcheck.curation.review.paging import page_of
from groupcheck.curation.review.subjects import changes_of, summary_of

PAGE_SIZE = 50

Order = Literal["doubt", "closest", "splits", "joins", "size", "groupSize", "changes"]
# What each lists, from where and in which order. derived.sql has an index for each.
_ORDERS: dict[Order, tuple[Kind, str, str]] = {
    "doubt": ("group", "groups WHERE p_correct IS NOT NULL", "p_correct, id"),
    "closest": ("group", "groups WHERE p_correct IS NOT NULL", "abs(p_correct - 0.5), id"),
    "splits": ("group", "groups WHERE parts > 1", "moved DESC, id"),
    "joins": ("entity", "entities WHERE parts > 1", "p_correct, moved DESC, id"),
    "size": ("entity", "entities", "size DESC, id"),
    "groupSize": ("group", "groups WHERE size > 1", "size DESC, id"),
    "changes": ("entity", "changed", "rowid"),
}


def browse(index: Index, order: Order, page: int) -> dict[str, Any]:
    kind, source, by = _ORDERS[order]
    ((count,),) = index.rows(f"SELECT count(*) FROM {source}")
    shown, pager = page_of(count, PAGE_SIZE, page)
    ids = index.rows(f"SELECT id FROM {source} ORDER BY {by} LIMIT ? OFFSET ?", PAGE_SIZE, shown.start)
    items = [
        summary_of(index, kind, own) | {"changes": changes_of(index, own) if order == "changes" else []}
        for (own,) in ids
    ]
    return pager | {"items": items, "isFirstRun": index.repair["generation"] == 1}


def results(index: Index, text: str, page: int) -> dict[str, Any]:
    """One result for each entity, with its record that matches best."""
    found, by_entity = search(index, text), defaultdict(list)
    for record in found.records:
        by_entity[record.entity].append(record)
    shown, pager = page_of(len(by_entity), PAGE_SIZE, page)
    items = [
        summary_of(index, "entity", entity)
        | {
            "title": index.title(best),
            "record": {"id": best.id, "values": best.texts, "label": best.label},
            "others": len(others),
        }
        for entity, (best, *others) in list(by_entity.items())[shown]
    ]
    # An entity is mostly named after one of its records, and then that record is the better result.
    is_by_id = bool(found.records) and found.records[0].id.casefold() == text.strip().casefold()
    named = [own for own in found.named if not (is_by_id and own == ("entity", found.records[0].entity))]
    if pager["page"] == 1:
        items[is_by_id:is_by_id] = [summary_of(index, *own) for own in named]
    pager["count"] += len(named)
    return pager | {"items": items, "isCut": found.is_cut, "isNear": found.is_near}
