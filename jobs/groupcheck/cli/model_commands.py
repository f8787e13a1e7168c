"""groupcheck model show|export|import|randomize."""

import json
from typing import Any

from groupcheck.config.flags import read_flags
from groupcheck.errors import InputError
from groupcheck.models.figures import RANKING_FIGURES, REPAIR_STAGES, TOO_FEW, estimate, too_few, why_too_few
from groupcheck.store import storage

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

    from groupcheck.models.export import export_model  # here, so that --help is answered at once
    from groupcheck.serving.model_files import load_model  # here, so that --help is answered at once

    model, target = load_model(paths[0]), storage.absolute(paths[-1])
    if action == "show":
        description, _ = model.parts()
        shapes = {name: " x ".join(map(str, array.shape)) for name, array in sorted(model.weights.items())}
        print(json.dumps(_shortened(description) | {"parameters": shapes}, indent=2, ensure_ascii=False))
        return
    if action == "export":
        export_model(model, target)
    else:
        from groupcheck.models.weights import randomized, restore

        if storage.exists(target):
            raise InputError(f"{target} exists. Remove it, or choose another name.")
        if action == "randomize":
            model = randomized(model, read_flags("randomize", "groupcheck model randomize", flags)["seed"])
        restore(model)
        storage.make_folder(storage.parent(target))
        storage.replace(target, model.to_bytes())
    print(f"wrote {target}")


def _shortened(description: dict[str, Any]) -> dict[str, Any]:
    for column in description.get("columns", ()):
        if len(categories := column.get("categories", ())) > _SHOWN_CATEGORIES:
            column["categories"] = [*categories[:_SHOWN_CATEGORIES], f"... {len(categories):,} in all"]
    metrics = _headline(description["metrics"])
    for split in ("validation", "test"):
        if "groups" in metrics.get(split, {}):  # a network's figures are of rows
            metrics[split] = _as_measured(metrics[split])
    if summary := description.get("dataSummary"):  # the rest is mostly hashes
        counts = {name: summary[name] and summary[name]["sum"] for name in ("records", "groupedRecords", "links")}
        filled = {name: field["filled"]["sum"] for name, field in summary["fields"].items()}
        description = description | {"dataSummary": counts | {"filled": filled}}
    return description | {"metrics": metrics}


def _as_measured(figures: dict[str, Any]) -> dict[str, Any]:
    """With null for what rests on too few groups, and with intervals also where the file stores none."""
    shown: dict[str, Any] = figures | {"tooFew": too_few(figures)}
    intervals: dict[str, Any] = {}
    for name in RANKING_FIGURES:
        found = estimate(figures, name)
        shown[name], intervals[name] = found or (None, None)
    for stage in REPAIR_STAGES:
        shown[stage], intervals[stage] = {}, {}
        for measure, own in figures[stage].items():
            found = estimate(figures, stage, measure)
            shown[stage][measure] = own if found else dict.fromkeys(own)
            intervals[stage][measure] = found.interval if found else None
    del intervals["calibrationError"]
    note = {"note": f"These groups are {TOO_FEW} the model: {why_too_few(figures)}."} if too_few(figures) else {}
    return note | shown | {"intervals": intervals}


def _headline(figures: Any) -> Any:
    if not isinstance(figures, dict):
        return figures
    return {key: _headline(own) for key, own in figures.items() if key not in _LONG_FIGURES}
