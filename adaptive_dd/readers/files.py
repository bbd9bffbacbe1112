"""Read a file that the user named, as bytes or as text."""

from pathlib import Path

from adaptive_dd.errors import InputError

MAX_DATA_BYTES = 100_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def decode(content: bytes) -> str:
    """Read text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Formulas and numbers are no language, so the library gets no sample to judge as prose.
    # It then takes the first encoding that fits the bytes, and Latin-1 fits any.
    text = from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_bytes(path: Path, limit: float = MAX_DATA_BYTES) -> bytes:
    """Read a file that the user named."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is past the limit of {limit // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
