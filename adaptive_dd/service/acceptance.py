"""Turn a submission into a problem. It sees only the files sent with it, and never the disk."""

import base64
import binascii
import re
from unicodedata import normalize

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.networks.subnet import weight_count
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import refuse_ill_posed
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.problem.reading.source import (
    Source,
    file_slots,
    parse_document,
    to_toml,
)
from adaptive_dd.service.submissions import (
    MAX_FILE_BYTES,
    MAX_TRIALS,
    TOO_LARGE,
    Submission,
    TooLarge,
)

MAX_WEIGHTS, MAX_POINTS, MAX_ITERATIONS = 5000, 100_000, 50_000
MAX_CONFIRMATION, MAX_TIMEOUT = 100, 3600
_MAX_FILE_NAME = 255


def accepted(submission: Submission) -> Problem:
    """Build the problem, and hold it to the service's limits."""
    try:
        files = {name: text.encode() for name, text in submission.files.items()}
        files |= {n: base64.b64decode(t, validate=True) for n, t in submission.files_base64.items()}
        text = submission.problem.encode().decode()
    except (binascii.Error, ValueError):
        raise InputError(
            "`problem` and `files` hold valid text, and `files_base64` base64"
        ) from None
    if sum(map(len, files.values())) > MAX_FILE_BYTES:
        raise TooLarge(TOO_LARGE)
    document = parse_document(text)
    named = [table[key] for table, key in file_slots(document)]
    for name in [*named, *files]:
        if re.search(r"[/\\]", name):
            raise InputError(
                f"{quoted(name)} is a path; give the file's name alone, and send the file too"
            )
        if not 0 < len(name) <= _MAX_FILE_NAME or re.search(r"[\0-\x1f\ud800-\udfff]", name):
            raise InputError(f"{quoted(name)} cannot name a file")
    # A Mac names its files with accents apart from their letters, and a keyboard types them joined.
    sent = {normalize("NFC", name): content for name, content in files.items()}
    used = {name: sent[own] for name in named if (own := normalize("NFC", name)) in sent}
    if submission.settings:
        for name, keys in submission.settings.items():
            own = document.get(name, {})
            document[name] = own | keys if isinstance(own, dict) else own
        text = to_toml(document)
    source = Source(submission.name or "problem", text, used)
    problem = build_problem(source)
    refuse_ill_posed(problem)
    network, training, search = problem.network, problem.training, problem.search
    depth = 1 if network.kind == "shallow" else network.depth
    sizes = (problem.dimension, *[network.width or 20] * depth, len(problem.fields))
    points = (training.residual_points, training.boundary_points, training.interface_points)
    for what, value, most in (
        ("a subnet's weights", weight_count(sizes), MAX_WEIGHTS),
        ("points of one kind", max(count or 0 for count in points), MAX_POINTS),
        ("training.iterations", training.iterations or 0, MAX_ITERATIONS),
        ("training.epochs", training.epochs or 0, MAX_ITERATIONS),
        ("search.trials", search.trials, MAX_TRIALS),
        ("search.confirmation", search.confirmation, MAX_CONFIRMATION),
        ("search.timeout", search.timeout, MAX_TIMEOUT),
    ):
        if value > most:
            raise InputError(
                f"the service limits {what} to {most:,}, and this problem has {value:,}"
            )
    return problem
