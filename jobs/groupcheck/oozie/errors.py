"""The errors of loading and running an Oozie app."""

from collections.abc import Iterable

from groupcheck.errors import GroupcheckError, InputError


class Refused(InputError):
    """The app cannot run here. Each problem names its file and line."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n  ".join(["This app cannot run:", *self.problems]))


class ExpressionError(InputError):
    """An expression or value is invalid. As in Oozie, the whole job fails, and no error transition is taken."""


class Missing(ExpressionError):
    """The job needs properties that have no value."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = sorted(names)
        super().__init__(
            f"These properties have no value: {', '.join(self.names)}. Give them in the form, or in job.properties."
        )


class ActionError(GroupcheckError):
    """An action failed, and takes its error transition."""


class Stopped(GroupcheckError):
    """The job ended while the action ran."""
