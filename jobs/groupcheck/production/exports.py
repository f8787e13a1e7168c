"""The export that follows a publish."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from groupcheck.config import Config
from groupcheck.config.database_urls import is_database_url
from groupcheck.config.flags import Arguments
from groupcheck.errors import InputError
from groupcheck.outputs.export.database_table import earlier_export
from groupcheck.outputs.export.exporting import check_request, drafted
from groupcheck.outputs.export.request import Request
from groupcheck.production.run import Run
from groupcheck.production.settings import EXPORT_FIELDS, EXPORT_TO, check_no_password, form_parameters
from groupcheck.store import storage
from groupcheck.store.formats import digest

_NOTE = "export"
_FLAG = re.compile(rf"--({'|'.join(EXPORT_FIELDS)})\b")


def check_export(run: Run, config: Config, values: Arguments, defaults: Arguments) -> None:
    """Refuse bad export settings before the run does any work."""
    if values.get(EXPORT_TO):
        with _in_terms_of_the_form():
            check_request(_request(values), config, run.home.root)
        return
    form = form_parameters("audit")
    unset = {name: (None, form[name].default, defaults.get(name)) for name in EXPORT_FIELDS.values()}
    if given := [name for name, usual in unset.items() if values.get(name) not in usual]:
        raise InputError(f"{given[0]} would be ignored, as nothing is exported. Name a file in {EXPORT_TO}.")


def export_published(run: Run, values: Arguments) -> tuple[str, int | None]:
    """Export a published run, unless a later one takes its place first. Return what happened, and the rows written."""
    with _in_terms_of_the_form("This run is published, but it was not exported. "):
        request = _request(values)
    with _in_terms_of_the_form(f"This run is published, but {request.target.shown} was not written. "):
        # The input may have moved on since, so a task that is cleared must not need it again.
        if (note := run.note(_NOTE)) and note["written"] == _identity(request):
            return f"It is already exported to {request.target.shown}", note["rows"]
        # Only the last move holds the lock, so a long export keeps no other run waiting.
        with drafted(run.work, request) as draft, run.home.locked("audit"):
            if run.entry() != run.home.published.head():
                return "It was not exported, as a later run has been published since.", None
            message = draft.deliver()
            run.write_note(_NOTE, {"written": _identity(request), "rows": draft.rows})
    return message, draft.rows


def _request(values: Arguments) -> Request:
    request = Request.of(values[EXPORT_TO], {flag: values.get(name) for flag, name in EXPORT_FIELDS.items()})
    if request.target.is_in_files and is_database_url(values[EXPORT_TO]):  # made absolute, it has lost a slash
        raise InputError(f"In {EXPORT_TO}, name a database file by its path, such as /data/out.sqlite#people.")
    check_no_password(values[EXPORT_TO])
    return request


def _identity(request: Request) -> str:
    """It changes with the settings, when the file is changed or deleted, and when the table is dropped."""
    target = request.target
    return digest([repr(request), earlier_export(request) if target.table else storage.sizes_and_times([target.path])])


@contextmanager
def _in_terms_of_the_form(opening: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(opening + _FLAG.sub(lambda flag: EXPORT_FIELDS[flag[1]], str(error))) from None
