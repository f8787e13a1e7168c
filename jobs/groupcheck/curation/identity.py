"""Which of the data sets that have decisions is that of a run."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from groupcheck.curation.samples import Records, Sample
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.store.access import Access
from groupcheck.store.formats import read_json, to_json

# The share of their values that records with the same ids must have kept. Little is asked of a data set that the run's
# config or an earlier run leads to, and nearly all of any other.
_LIKENESS_IF_RELATED, _LIKENESS_OTHERWISE = 1 / 3, 0.9
_SAMPLE_VERSION = 1

# A user may have taken a mistakable one for the run's. A changed one was the run's, but its values no longer agree.
Match = Literal["same", "changed", "mistakable", "other"]


class DataSet(NamedTuple):
    name: str
    config: str | None  # None if verdicts.dataSet gave the name
    sample: Sample


class Identity(NamedTuple):
    """What is known of a run's data set."""

    name: str | None  # from verdicts.dataSet
    records: Records | None
    configs: Collection[str]  # the run's, and the first of the runs that it follows
    followed: Collection[str]  # the data sets of this config, and of the run that --previous names
    related: Collection[str]  # those, and any that the working path has held

    def match(self, data_set: DataSet) -> Match:
        if self.name:
            return "same" if data_set.name == self.name else "mistakable" if data_set.name in self.related else "other"
        is_followed = data_set.name in self.followed or data_set.config in self.configs
        is_related = is_followed or data_set.name in self.related
        if data_set.config is None and not is_related:
            return "other"
        if self.records is None:
            return "same" if is_related else "other"
        if (likeness := self.records.likeness(data_set.sample)) is None:
            return "same" if is_followed else "other"
        if likeness >= (_LIKENESS_IF_RELATED if is_related else _LIKENESS_OTHERWISE):
            return "same"
        if is_followed:
            return "changed"
        return "mistakable" if is_related or likeness >= _LIKENESS_IF_RELATED else "other"

    def owns_the_old_file_in(self, folder: str, named: Collection[str]) -> bool:
        """A file of release 0.2 does not name its data set. It is about the records of its working path."""
        if self.records is None:
            return True
        if (likeness := self.records.likeness(self._sample_in(folder))) is None:
            return not named or bool(self.records.present(named))
        return likeness >= _LIKENESS_IF_RELATED

    def remember_the_records_in(self, folder: str, access: Access) -> None:
        """For the old file there, since a run on other data may replace them."""
        if not storage.is_file(path := _sample_file(folder)) and (sample := self._sample_in(folder)):
            with suppress(OSError, InputError):
                storage.replace(path, to_json({"formatVersion": _SAMPLE_VERSION, "sample": sample}), access)

    def _sample_in(self, folder: str) -> Sample:
        if storage.is_file(path := _sample_file(folder)):
            return read_json(path, _SAMPLE_VERSION)["sample"]
        # In the DAGs' working path, the app showed the audits. The training runs may have other records.
        audits = sorted(Path(folder, "runs/audit").glob("*"), key=os.path.getmtime, reverse=True)
        records = next(filter(None, (Records.of_run(str(run)) for run in (folder, *audits))), self.records)
        return records.sample() if records else {}


def _sample_file(folder: str) -> str:
    return f"{folder}/_review-sample.json"
