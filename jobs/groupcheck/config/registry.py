"""Looking up things that a config names, whether built in or added by an installed package through an entry point."""

from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from groupcheck.console import log
from groupcheck.errors import InputError, suggest

Item = TypeVar("Item")


class Registry(Generic[Item]):
    def __init__(self, kind: str, built_in: dict[str, Item], deferred: dict[str, str] | None = None) -> None:
        """`deferred` holds more built-in items, each given as "module:name" and imported on first use."""
        self._deferred = deferred or {}
        self._kind, self._group, self.built_in = kind, f"groupcheck.{kind}s", built_in

    def __getitem__(self, name: str) -> Item:
        if name in self.built_in:
            return self.built_in[name]
        if name in self._deferred:
            return resolve_name(self._deferred[name])
        if name not in self._added:
            known = [*self.built_in, *self._deferred, *self._added]
            raise InputError(
                f'Unknown {self._kind} "{name}".{suggest(name, known)} The {self._kind}s are {", ".join(known)}. '
                f"An installed package adds its own by the entry point group {self._group}."
            )
        return self._added[name]

    def register(self, name: str, item: Item) -> None:
        """Add an item in this process only. Training ranks and executors will not see it: they need an entry point."""
        if name in self.built_in or name in self._deferred:
            raise InputError(f'"{name}" is a built-in {self._kind}. Choose another name.')
        self._added[name] = item

    @cached_property
    def _added(self) -> dict[str, Item]:
        """Load all entry points at once, so that a name in a model file never decides what is imported."""
        added = {}
        for point in entry_points(group=self._group):
            try:
                added[point.name] = point.load()
            except Exception as error:
                log.warning(f"warning: cannot load the {self._kind} {point.name} from {point.value}: {error!r}")
        return added
