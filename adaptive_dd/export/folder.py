"""Write a folder or a file whole or not at all, and never over the user's own work."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adaptive_dd.errors import InputError

MARKER = "partition.json"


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


@contextmanager
def whole_folder(out: Path, force: bool, is_ours: "set[str]") -> Iterator[Path]:
    """Yield a draft folder, and put it in the place of `out` if nothing goes wrong.

    What an older export holds beyond the names in `is_ours` is the user's, and is carried over.
    """
    refuse_to_overwrite(out, force)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        draft.mkdir()
        yield draft
        if out == Path.cwd():  # Swapping the folder would leave the user's shell in the old one.
            for name in is_ours & set(os.listdir(out)):
                shutil.move(out / name, scratch)
            for entry in draft.iterdir():
                entry.rename(out / entry.name)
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


def write_whole(path: Path, content: bytes) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():  # A pipe, or /dev/stdout.
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
