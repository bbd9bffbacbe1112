"""A problem as its author wrote it: the text, and the bytes of the files that it names."""

import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.readers.files import decode, read_bytes

MAX_PROBLEM_BYTES = 1_000_000
_TOML_WORD = r"true|false|[-+]?(inf|nan|[\d_.]+[eE][-+]?\d+)"
_PACKAGE = Path(__file__).parents[2]
# The wheel holds the studies inside the package; a checkout holds them beside it.
STUDIES = _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"


@dataclass(frozen=True)
class Source:
    """Everything needed to build a problem again, anywhere."""

    name: str
    text: str
    files: Mapping[str, bytes] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.text.encode())
        for name, content in sorted(self.files.items()):
            digest.update(name.encode() + hashlib.sha256(content).digest())
        return digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise InputError(f"the file {quoted(name)} was not supplied")
        return self.files[name]


def built_in_names() -> list[str]:
    return sorted(path.stem for path in STUDIES.glob("*.toml"))


def refuse_if_too_long(text: str) -> str:
    """Hold a problem to the limit as it comes in. When we write it again, it may be longer."""
    if len(text.encode(errors="replace")) > MAX_PROBLEM_BYTES:
        raise InputError(f"the problem is past the limit of {MAX_PROBLEM_BYTES // 10**6} MB")
    return text


def parse_document(text: str) -> dict[str, Any]:
    """Parse TOML. Keys of the format may be in any letter case; the user's names keep theirs."""
    text = text.removeprefix("\ufeff").replace("\u00a0", " ")
    try:
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            document = tomllib.loads(_retyped(text))
    except RecursionError:
        raise InputError("its brackets nest deeper than the limit of a TOML file") from None
    except ValueError as error:
        raise InputError(f"it is not valid TOML: {error}{_hint(text, str(error))}") from None
    document = _lower_keys(document)
    for table in ("network", "training", "search", "observations"):
        if isinstance(document.get(table), dict):
            document[table] = _lower_keys(document[table])
    return document


def _hint(text: str, message: str) -> str:
    """Name the two usual slips on the line at fault: a decimal comma, and a formula left bare."""
    lines, number = text.rstrip().split("\n"), re.search(r"at line (\d+)", message)
    line = lines[min(int(number[1]), len(lines)) - 1 if number else -1]
    if re.fullmatch(r".*=\s*-?\d+,\d+\s*", line):
        return f"; write {quoted(line.strip())} with a decimal point"
    outside_quotes = re.sub(r"\"[^\"]*\"|'[^']*'|#.*", "", line)
    if re.search("[\"']", outside_quotes):
        return "; a quote is not closed"
    if not re.match("Invalid value|Expected newline|Unclosed (array|inline)", message):
        return ""
    for piece in re.split(r"[\[\]{},]", re.sub(r"(^|[{,])\s*\w+\s*=(?!=)", r"\1", outside_quotes)):
        if re.search(r"[^\W\d]|[*/^]|\d\s*[-+]", piece) and not re.fullmatch(
            _TOML_WORD, piece.strip()
        ):
            return '; an expression needs quotes, as in k = "2*pi" or equations = ["u_t = u_xx"]'
    return ""


def _retyped(text: str) -> str:
    """Straighten curly quotes, and quote keys such as a Greek letter, as TOML requires."""
    text = re.sub("[\u201c\u201d]", '"', text).replace("\u2212", "-")
    return re.sub(r"^(\s*)(\w*[^\x00-\x7f\W]\w*)(\s*=)", r'\1"\2"\3', text, flags=re.M)


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("a key is given twice, in different letter case")
    return lowered


def file_slots(document: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Return each table and key at which the document names a data file."""
    tables = [
        entry
        for group in (document.get("shapes"), document.get("tables"))
        if isinstance(group, dict)
        for entry in group.values()
    ]
    tables += [document.get("observations"), document.get("reference")]
    return [
        (table, key)
        for table in tables
        if isinstance(table, dict)
        for key, value in table.items()
        if key.lower() in ("file", "vertices") and isinstance(value, str)
    ]


def to_toml(document: Mapping[str, Any]) -> str:
    import tomli_w

    try:
        return tomli_w.dumps(document)
    except TypeError as error:
        raise InputError(f"a problem holds text, numbers, lists and tables: {error}") from None


def with_straight_facets(text: str) -> str:
    """Upgrade a problem that was solved before 0.3.0, when a mesh's facets were its surface.

    Its stored weights belong to that domain, and to the coordinates that its extent sets.
    """
    document = parse_document(text)
    shapes = document.get("shapes", {})
    keys = {name: {k.lower(): v for k, v in shape.items()} for name, shape in shapes.items()}
    meshes = [name for name, own in keys.items() if isinstance(own.get("file"), str)]
    if not meshes:
        return text
    shapes |= {name: keys[name] | {"smooth": False} for name in meshes}
    original = "".join(f"# {line}\n" for line in text.splitlines())
    return f"{to_toml(document)}\n# As it was written, before 0.3.0 curved meshes:\n{original}"


def read_source(
    problem: str | Path | Mapping[str, Any], built_in: bool = False, stored: bool = False
) -> Source:
    """Gather a TOML file, a built-in name or a dict, with the files that it names.

    A file wins over a built-in problem of the same name, unless `built_in`.
    """
    if isinstance(problem, Mapping):
        name, text, folder = "problem", refuse_if_too_long(to_toml(problem)), Path()
    else:
        path = Path(problem)
        if (built_in or not path.is_file()) and str(problem) in built_in_names():
            path = STUDIES / f"{problem}.toml"
        elif not path.exists():
            hint = suggestion(str(problem), built_in_names())
            raise InputError(
                f"{problem}: there is no such file or built-in problem"
                + (hint or f" ({', '.join(built_in_names())})")
            )
        content = read_bytes(path, inf if stored else MAX_PROBLEM_BYTES)
        name, text, folder = path.stem, decode(content), path.parent
    try:
        named = [table[key] for table, key in file_slots(parse_document(text))]
        files = {file: read_bytes(folder / file.replace("\\", "/")) for file in named}
    except InputError as error:
        raise InputError(f"{name if isinstance(problem, Mapping) else problem}: {error}") from None
    return Source(name, text, files)
