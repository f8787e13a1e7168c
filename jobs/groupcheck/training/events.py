"""Writes TensorBoard's event files. Each flush writes a new file, because an object store cannot append."""

import io
import time
from collections.abc import Mapping

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from groupcheck.store import storage

FLUSH_SECONDS = 60
_PREFIX = "events.out.tfevents."


class Events:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._held: list[Event] = []

    def start(self, step: int) -> None:
        """Delete the events that an earlier run wrote after `step`, because this run repeats those steps."""
        storage.make_folder(self._folder)
        for name in storage.names_in(self._folder):
            if name > _name(step) and name.startswith(_PREFIX):
                storage.delete(f"{self._folder}/{name}")

    def add(self, step: int, figures: Mapping[str, float | None]) -> None:
        now = time.time()
        if self._held and step > self._held[-1].step and now - self._held[0].wall_time > FLUSH_SECONDS:
            self.flush()
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in figures.items() if value is not None]
        self._held.append(Event(wall_time=now, step=step, summary=Summary(value=values)))

    def flush(self) -> None:
        if self._held:
            stream = io.BytesIO()
            writer = RecordWriter(stream)
            for event in (Event(wall_time=self._held[0].wall_time, file_version="brain.Event:2"), *self._held):
                writer.write(event.SerializeToString())
            storage.replace(f"{self._folder}/{_name(self._held[-1].step)}", stream.getvalue())
            self._held = []


def _name(last_step: int) -> str:
    return f"{_PREFIX}{last_step:012}.groupcheck"
