"""The settings file of the DAGs: schedules, paths, the Spark connection, resources, retention and the notifier."""

from collections.abc import Collection, Iterable
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from groupcheck.config.database_urls import is_database_url, parsed, without_secrets
from groupcheck.config.flags import Arguments, Parameter, ParameterFile
from groupcheck.config.sections import Section, parse_section, read_values
from groupcheck.errors import InputError, suggest
from groupcheck.pipeline import NETWORK_STEP, TRAINERS
from groupcheck.production.home import Kind
from groupcheck.production.resources import Resources
from groupcheck.production.run import LAST_TASK, STEPS
from groupcheck.store import storage

EXPORT_TO = "exportTo"
# The audit's form field for each flag of `groupcheck export`.
EXPORT_FIELDS = {
    flag: f"export{flag[0].upper()}{flag[1:]}"
    for flag in ("rows", "rule", "columnRules", "newestBy", "dayFirst", "delimiter", "dataset")
}
PATH_FIELDS = ("config", "workingPath", "model", "previous", EXPORT_TO)
_DEFAULT_SCHEDULE = {"train": "@weekly", "audit": "@daily"}
_FILLED_BY_THE_RUN = {"train": ("model", "against", "previous", "reuse"), "audit": ()}


def form_parameters(kind: Kind) -> dict[str, Parameter]:
    found = ParameterFile.merged((f"{kind}_dag", *STEPS[kind], LAST_TASK[kind]), _FILLED_BY_THE_RUN[kind])
    found["resumeFrom"] = found["resumeFrom"].model_copy(update={"choices": [*STEPS[kind], LAST_TASK[kind]]})
    return found


def check_keys(keys: Iterable[str], known: Collection[str], what: str) -> None:
    for key in keys:
        if key not in known:
            raise InputError(f'Unknown key "{key}" in {what}.{suggest(key, known)} The keys are {", ".join(known)}.')


def check_no_password(export_to: str) -> None:
    url = export_to.rpartition("#")[0] or export_to
    if is_database_url(url) and parsed(url) != parsed(without_secrets(url)):
        raise InputError(
            f"Airflow stores and shows {EXPORT_TO}, so leave the password out of it. Give that to the worker in its "
            "environment, such as in PGPASSWORD or ~/.pgpass."
        )


class DagSettings(Section):
    schedule: str | None = None  # null means no schedule; without the key, the default schedule applies
    params: dict[str, str | bool | int | float | None] = Field(default_factory=dict)


class Notifier(Section):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class OozieSettings(Section):
    apps: str
    properties: dict[str, str] = Field(default_factory=dict)
    smtp_connection: str = "smtp_default"


class Settings(Section):
    config: str | None = None
    working_path: str | None = None
    connection: str = "spark_default"
    environment: str | None = None
    timezone: str = "UTC"
    train: DagSettings = DagSettings()
    audit: DagSettings = DagSettings()
    resources: dict[str, Resources] = Field(default_factory=dict)
    keep_runs: int = Field(10, ge=1)
    retries: int = Field(2, ge=0)
    retry_delay_minutes: float = Field(5, ge=0)
    notifier: Notifier | None = None
    oozie: OozieSettings | None = None

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, OSError):
            raise ValueError(f'"{name}" is not a time zone. Write one such as Europe/Rome.') from None
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            check_keys(
                self.resources, ["default", *dict.fromkeys(STEPS["train"] + STEPS["audit"]), NETWORK_STEP], "resources"
            )
            for kind in STEPS:
                defaults = self.defaults(kind)
                check_no_password(defaults.get(EXPORT_TO) or "")
                if self.schedule(kind) and not defaults.get("workingPath"):
                    raise InputError("a config makes the DAGs run on a schedule, which needs a workingPath. Add it.")
        except InputError as error:
            raise ValueError(str(error)) from None
        for step, own in self.resources.items():
            self.resources_of(step)  # raises if they conflict with the default resources
            if own.asks_for_gpus and step not in TRAINERS:
                raise ValueError(
                    f"resources.{step} asks for GPUs, which only train and train_network use. Move them there."
                )
        return self

    def defaults(self, kind: Kind) -> Arguments:
        """Return the values that a scheduled run gets, which are also the defaults of the trigger form."""
        form, params = form_parameters(kind), getattr(self, kind).params
        check_keys(params, form, f"{kind}.params")
        try:
            given = {name: form[name].convert(str(value)) for name, value in params.items() if value is not None}
        except InputError as error:
            raise InputError(f"{kind}.params.{str(error).removeprefix('--')}") from None
        shared = {"config": self.config, "workingPath": self.working_path}
        return {name: parameter.default for name, parameter in form.items()} | shared | given

    def schedule(self, kind: Kind) -> str | None:
        own = getattr(self, kind)
        if not self.defaults(kind)["config"]:
            return None
        return own.schedule if "schedule" in own.model_fields_set else _DEFAULT_SCHEDULE[kind]

    def resources_of(self, step: str) -> Resources:
        return self.resources.get(step, Resources()).over(self.resources.get("default", Resources()))


def load_settings(path: str | None) -> Settings:
    """Read a settings file, and make its paths absolute. Without a file, nothing is scheduled."""
    if not path:
        return Settings()
    path = storage.absolute(path)
    if not storage.is_file(path):
        raise InputError(f"There is no settings file at {path}.")
    settings = parse_section(Settings, read_values(path), path)

    def located(values: dict[str, Any]) -> dict[str, Any]:
        paths = {name: values[name] for name in PATH_FIELDS if values.get(name)}
        return values | {name: storage.absolute(str(value), storage.parent(path)) for name, value in paths.items()}

    values = located(settings.model_dump(exclude_unset=True))
    for kind in values.keys() & STEPS.keys():
        values[kind]["params"] = located(values[kind].get("params", {}))
    if settings.environment:
        values["environment"] = storage.absolute(settings.environment, storage.parent(path))
    if settings.oozie:
        values["oozie"]["apps"] = storage.absolute(settings.oozie.apps, storage.parent(path))
    return Settings.model_validate(values)
