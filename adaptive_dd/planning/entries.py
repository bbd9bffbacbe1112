"""The files of a journal. Each is a header with arrays, and is replaced whole or not at all."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.readers.grids import read_npz, write_npz

_SUFFIX, _DRAFT = ".journal", "draft"


class Entries:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, name: str) -> Path:
        return self._folder / f"{Path(name).name}{_SUFFIX}"

    def names(self, prefix: str = "") -> list[str]:
        return sorted(file.stem for file in self._folder.glob(f"{prefix}*{_SUFFIX}"))

    def stamps(self) -> dict[str, str]:
        """Return for each entry a text that changes when it does."""
        found = {name: self._file(name).stat() for name in self.names() if name != _DRAFT}
        return {name: f"{s.st_ino} {s.st_mtime_ns} {s.st_size}" for name, s in found.items()}

    def content(self, name: str) -> bytes:
        return self._file(name).read_bytes()

    def put(self, name: str, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file(_DRAFT).write_bytes(content)
        self._file(_DRAFT).replace(self._file(name))

    def write(self, name: str, header: object, arrays: Mapping[str, Array]) -> None:
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        self.put(name, write_npz({**arrays, "header": text}))

    def read(self, name: str) -> tuple[Any, dict[str, Array]] | None:
        """Return an entry, unless it is missing or a power cut has left it torn."""
        with suppress(FileNotFoundError, InputError):
            arrays = read_npz(self.content(name))
            return json.loads(arrays["header"].tobytes()), arrays
        return None

    def keep_only(self, kept: Collection[str], prefix: str = "") -> None:
        """Remove the other entries whose names begin with `prefix`."""
        for name in self.names(prefix):
            if name not in kept:
                self._file(name).unlink(missing_ok=True)
