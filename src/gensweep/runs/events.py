"""TensorBoard files, written directly: a `SummaryWriter` is a thread, and a stack would need one for each member."""

import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata, plugin_data_pb2

from gensweep import files
from gensweep.store.records import EVENTS


def _checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


class EventLog:
    """One run's events. Each record carries a checksum, so TensorBoard ignores one that a crash cut short."""

    def __init__(self, folder: Path, replacing: bool = True) -> None:
        """With `replacing`, the first flush takes the place of what an interrupted attempt wrote."""
        self.folder, self.replacing = folder, replacing
        self.path: Path | None = None
        self.pending: list[Event] = [Event(wall_time=time.time(), file_version="brain.Event:2")]

    def _add(self, step: int, *values: Summary.Value, when: float | None = None) -> None:
        self.pending.append(Event(wall_time=when or time.time(), step=step, summary=Summary(value=values)))

    def scalars(self, step: int, values: Mapping[str, float], when: float | None = None) -> None:
        self._add(step, *(Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()), when=when)

    def image(self, step: int, tag: str, png: bytes, when: float | None = None) -> None:
        width, height = struct.unpack(">II", png[16:24])
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=png)
        self._add(step, Summary.Value(tag=tag, image=image), when=when)

    def settings(self, values: Mapping[str, Any]) -> None:
        """No run declares the experiment's columns, so the HParams tab takes the union over all runs."""
        start = plugin_data_pb2.SessionStartInfo(group_name=self.folder.name)
        for name, value in values.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                start.hparams[name].number_value = value
            elif value is not None:
                start.hparams[name].string_value = str(value)
        about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(session_start_info=start))
        self._add(0, Summary.Value(tag=metadata.SESSION_START_INFO_TAG, metadata=about, tensor=metadata.NULL_TENSOR))

    def flush(self) -> None:
        bodies = [event.SerializeToString() for event in self.pending]
        records = b"".join(_checked(struct.pack("<Q", len(body))) + _checked(body) for body in bodies)
        self.pending.clear()
        if self.path is None:
            earlier = files.matching(self.folder, EVENTS)
            files.remove(earlier if self.replacing else [])
            ending = "" if self.replacing else f".scores{len(earlier)}"
            self.path = self.folder / f"events.out.tfevents.{int(time.time())}{ending}"
            files.write(self.path, records)
        else:
            with self.path.open("ab") as log:
                log.write(records)
