"""Write a folder or a file whole or not at all, and never over the user's own work."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from adaptive_dd.errors import InputError

MARKER = "partition.json"
_SCRATCH = {"new", "old", "lock"}


def refuse_to_overwrite(out: Path, force: bool) -> None:
    if any(path.is_file() for path in (out, *out.resolve().parents)):
        raise InputError(f"{out}: an export is a folder, and a file is in the way")
    if out.is_dir() and any(out.iterdir()):
        if not (out / MARKER).is_file():
            raise InputError(
                f"{out} holds other files and is no export; choose a new or empty folder"
            )
        if not force:
            raise InputError(f"{out} already holds an export; pass --force to replace it")


def _clear_killed_exports(out: Path, is_ours: "set[str]") -> None:
    """Remove the scratch folders of exports to `out` that were killed.

    One that was killed between its two renames holds the only copy of the older export, with the
    user's files in it, and that is put back.
    """
    for scratch in out.parent.glob(f".{glob.escape(out.name)}.{'[a-z0-9_]' * 8}"):
        names = set(os.listdir(scratch)) if scratch.is_dir() else set()
        if names & _SCRATCH and names <= _SCRATCH | is_ours:
            with suppress(Timeout, OSError):
                with FileLock(scratch / "lock", blocking=False):
                    if "old" in names and not out.exists():
                        (scratch / "old").rename(out)
                shutil.rmtree(scratch)


@contextmanager
def whole_folder(out: Path, force: bool, is_ours: "set[str]") -> Iterator[Path]:
    """Yield a draft folder, and put it in the place of `out` if nothing goes wrong.

    What an older export holds beyond the names in `is_ours` is the user's, and is carried over.
    """
    refuse_to_overwrite(out, force)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    _clear_killed_exports(out, is_ours)
    with (
        tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        draft.mkdir()
        yield draft
        if out == Path.cwd():  # Swapping the folder would leave the user's shell in the old one.
            for name in (is_ours - {MARKER}) & set(os.listdir(out)):
                shutil.move(out / name, scratch)
            # With the marker first, what a kill leaves is still an export that --force replaces.
            for entry in sorted(draft.iterdir(), key=lambda entry: entry.name != MARKER):
                entry.replace(out / entry.name)
            return
        if out.exists():
            top = str(out)
            shutil.copytree(
                out,
                draft,
                symlinks=True,
                dirs_exist_ok=True,
                ignore=lambda folder, names: is_ours if folder == top else (),
            )
            out.rename(old)
        draft.rename(out)


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write a file from its bytes, or from pieces of them as they come."""

    def write(file: Path) -> None:
        with file.open("wb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)

    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():  # A pipe, or /dev/stdout.
        return write(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.glob(f".{glob.escape(path.name)}.*.draft"):
        writer = stale.name.split(".")[-2]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            stale.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        write(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
