"""Settling how whole columns are spelled, and parsing them."""

from collections.abc import Callable, Collection, Mapping

import pyarrow as pa

from groupcheck.config import SCORE_KEY, Config, FieldConfig
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.schemas import field_column
from groupcheck.tables import dates, spelling, values

Fields = dict[str, tuple[str, FieldConfig]]  # for each column: its config key, for messages, and how to read it
Trained = Mapping[str, FieldConfig] | None  # how the model's training data was read, by config key
# Of the given pairs of a column and a pattern, returns those in which some value matches.
Search = Callable[[list[tuple[str, str]]], Collection[tuple[str, str]]]


def of_fields(config: Config) -> Fields:
    return {field_column(name): (f"fields.{name}", field) for name, field in config.fields.items()}


def of_score(config: Config) -> Fields:
    return {"score": (SCORE_KEY, config.spelled_columns[SCORE_KEY])}


def parse_batch(batch: pa.RecordBatch, fields: Fields, schema: pa.Schema, version: int) -> pa.RecordBatch:
    parsed = {name: values.parse(batch[name], field, key, version) for name, (key, field) in fields.items()}
    return pa.record_batch([parsed.get(name, batch[name]) for name in schema.names], schema=schema)


def with_spellings(config: Config, in_records: Search, in_links: Search, trained: Trained, version: int) -> Config:
    """Return the config with every `decimal` and `dayFirst` that the data shows, and a list of those left to it."""
    settled = settle(in_records, of_fields(config), trained, version)
    update: dict[str, object] = {"fields": {name: settled[field_column(name)][1] for name in config.fields}}
    if config.links and config.links.score:
        _, score = settle(in_links, of_score(config), trained, FEATURE_VERSION)["score"]
        update["links"] = config.links.model_copy(update={"decimal": score.decimal})
    inferred = [key for key, field in config.spelled_columns.items() if spelling.is_open(field)]
    return config.model_copy(update=update | {"inferred_spellings": inferred})


def settle(search: Search, fields: Fields, trained: Trained, version: int) -> Fields:
    """Fill in each field's `decimal` or `dayFirst` from its values, where the config gives none."""
    wanted = [(name, pattern) for name, (_, field) in fields.items() for pattern in _patterns(field, version)]
    found = search(wanted) if wanted else ()
    settled = {}
    for name, (key, field) in fields.items():
        occurring = {pattern for column, pattern in found if column == name}
        in_training = (trained or {}).get(key)
        read_as = spelling.settled(field, occurring.__contains__, in_training)
        spelling.refuse_guess(read_as, occurring.__contains__, key, in_training)
        settled[name] = key, read_as
        if read_as != spelling.settled(field, occurring.__contains__):
            day_first = str(read_as.day_first).lower()
            option = f'"decimal": "{read_as.decimal}"' if read_as.decimal else f'"dayFirst": {day_first}'
            log.warning(f"warning: {key}: no value shows its spelling, so it is read as in training, with {option}.")
        elif spelling.is_open(read_as) and spelling.MAY_BE_THOUSANDS in occurring:
            log.warning(f'warning: {key}: a point is read as decimal. If 1.234 means 1234 here, set "decimal": ",".')
        if dates.SERIAL in occurring:
            _tell_of_serials(key, dates.EARLY_SERIAL in occurring and not spelling.keeps_default(in_training))
    return settled


def _patterns(field: FieldConfig, version: int) -> list[str]:
    found = []
    if spelling.is_open(field):
        found += [*spelling.PROOFS[field.type][1].values(), spelling.AMBIGUOUS[field.type]]
        found += spelling.GUESSES[field.type][0]
    if field.type == "date" and field.date_serials is None and version > 1:
        found += [dates.SERIAL, dates.EARLY_SERIAL]
    return found


def _tell_of_serials(key: str, beside_early_ones: bool) -> None:
    if beside_early_ones:
        raise InputError(
            f"{key}: it has a spreadsheet's date serials, such as 29245, beside shorter numbers that are no years. "
            'Set "dateSerials" to true if every number is a serial, or to false if none is.'
        )
    log.info(
        f"{key}: five digits are read as a spreadsheet's date serial, so that 29245 is 1980-01-25, and four as a year. "
        'Otherwise, set "dateSerials".'
    )
