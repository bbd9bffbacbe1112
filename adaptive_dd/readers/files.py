"""Read a file that the user named, as bytes or as text."""

import codecs
from pathlib import Path

from adaptive_dd.errors import InputError

MAX_DATA_BYTES = 100_000_000


def decode(content: bytes) -> str:
    """Read text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_bytes(path: Path, limit: int = MAX_DATA_BYTES) -> bytes:
    """Read a file that the user named."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is past the limit of {limit // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
