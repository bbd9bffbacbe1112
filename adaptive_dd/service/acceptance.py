"""Turn a submission into a problem. It sees only the files sent with it, and never the disk."""

import base64
import binascii
import re

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.networks.subnet import weight_count
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import refuse_ill_posed
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.problem.reading.source import (
    Source,
    file_slots,
    parse_document,
    refuse_if_too_long,
)
from adaptive_dd.service.submissions import MAX_TRIALS, Submission

MAX_WEIGHTS, MAX_POINTS, MAX_ITERATIONS = 5000, 100_000, 50_000
MAX_CONFIRMATION, MAX_TIMEOUT = 100, 3600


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
    named = [table[key] for table, key in file_slots(parse_document(refuse_if_too_long(text)))]
    for name in [*named, *files]:
        if not re.fullmatch(r"\w[\w .+()-]{0,127}", name):
            raise InputError(
                f"{quoted(name)} is a path; give the file's name alone, and send the file too"
            )
    source = Source(submission.name or "problem", text, {n: files[n] for n in named if n in files})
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
