"""`groupcheck init`: write a guessed config, and print it with advice."""

import json

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.guessing.guess import guess_config


def write_config(records: str, links: str, path: str) -> None:
    path = storage.absolute(path)
    if storage.exists(path):
        raise InputError(f"{path} exists. Remove it, or name another file with --config.")
    config, advice = guess_config(records, links)
    for key in config.keys() & {"records", "links", "groups"}:
        config[key]["path"] = config[key]["path"].removeprefix(f"{storage.parent(path)}/")
    text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    try:
        storage.write(path, text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}") from None
    print(text, *advice, sep="\n", end=f" Edit them, then: groupcheck check --config {path}\n")
