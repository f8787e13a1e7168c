"""The `groupcheck model` subcommands: show, export, import and randomize."""

import json
from typing import Any

from groupcheck.config.flags import read_flags
from groupcheck.errors import InputError
from groupcheck.models.figures import RANKING_FIGURES, REPAIR_STAGES, TOO_FEW, estimate, too_few, why_too_few
from groupcheck.store import storage
from groupcheck.store.access import Access

USAGE = """usage: groupcheck model show FILE
       groupcheck model export FILE FOLDER
       groupcheck model import FOLDER FILE
       groupcheck model randomize FILE NEW_FILE [--seed N]"""
_PATHS = {"show": 1, "export": 2, "import": 2, "randomize": 2}
_SHOWN_CATEGORIES = 20
_LONG_FIGURES = ("history", "bySize", "precisionRecallCurve", "calibrationCurve", "training", "validationF1ByCut")


def run(argv: list[str]) -> None:
    if "--help" in argv or "-h" in argv:
        print(USAGE)
        return
    action, *words = argv or [""]
    paths, flags = words[: _PATHS.get(action)], words[_PATHS.get(action, 0) :]
    if len(paths) != _PATHS.get(action) or (flags and action != "randomize") or any(p.startswith("--") for p in paths):
        raise InputError(USAGE)

    from groupcheck.models.export import export_model  # imported late, to keep --help fast
    from groupcheck.serving.model_files import load_model

    model, target = load_model(paths[0]), storage.absolute(paths[-1])
    if action == "show":
        description, _ = model.parts()
        shapes = {name: " x ".join(map(str, array.shape)) for name, array in sorted(model.weights.items())}
        print(json.dumps(_shortened(description) | {"parameters": shapes}, indent=2, ensure_ascii=False))
        return
    access = Access.of([storage.absolute(paths[0])])  # a table network holds the text of its categories
    if action == "export":
        if not (storage.is_file(target) or storage.names_in(target)):
            access.make_folder(target)
        export_model(model, target)
        access.restrict(target)
    else:
        from groupcheck.models.weights import randomized, restore

        if storage.exists(target):
            raise InputError(f"{target} exists. Remove it, or choose another name.")
        if action == "randomize":
            model = randomized(model, read_flags("randomize", "groupcheck model randomize", flags)["seed"])
        restore(model)
        storage.make_folder(storage.parent(target))
        storage.replace(target, model.to_bytes(), access)
    print(f"wrote {target}")


def _shortened(description: dict[str, Any]) -> dict[str, Any]:
    """Shorten a model's description for display, by cutting long lists and leaving out curves and hashes."""
    for column in description.get("columns", ()):
        if len(categories := column.get("categories", ())) > _SHOWN_CATEGORIES:
            column["categories"] = [*categories[:_SHOWN_CATEGORIES], f"... {len(categories):,} in all"]
    metrics = _headline(description["metrics"])
    for split in ("validation", "test"):
        if "groups" in metrics.get(split, {}):  # only group models; a tabular model's figures count rows
            metrics[split] = _as_measured(metrics[split])
    if summary := description.get("dataSummary"):  # the rest is mostly hashes
        counts = {name: summary[name] and summary[name]["sum"] for name in ("records", "groupedRecords", "links")}
        filled = {name: field["filled"]["sum"] for name, field in summary["fields"].items()}
        description = description | {"dataSummary": counts | {"filled": filled}}
    return description | {"metrics": metrics}


def _as_measured(figures: dict[str, Any]) -> dict[str, Any]:
    """Set the figures that rest on too few groups to null, and add intervals even if the model file stores none."""
    shown: dict[str, Any] = figures | {"tooFew": too_few(figures)}
    intervals: dict[str, Any] = {}
    for name in RANKING_FIGURES:
        found = estimate(figures, name)
        shown[name], intervals[name] = found or (None, None)
    for stage in REPAIR_STAGES:
        shown[stage], intervals[stage] = {}, {}
        for measure, stored in figures[stage].items():
            found = estimate(figures, stage, measure)
            shown[stage][measure] = stored if found else dict.fromkeys(stored)
            intervals[stage][measure] = found.interval if found else None
    del intervals["calibrationError"]
    note = {"note": f"These groups are {TOO_FEW} the model: {why_too_few(figures)}."} if too_few(figures) else {}
    return note | shown | {"intervals": intervals}


def _headline(figures: Any) -> Any:
    if not isinstance(figures, dict):
        return figures
    return {key: _headline(value) for key, value in figures.items() if key not in _LONG_FIGURES}
