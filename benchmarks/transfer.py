"""Do our partitions help under the paper's optimizers? python -m benchmarks.transfer [--share S]

A search of deep subnets, trained by Levenberg-Marquardt, finds a partition of four subdomains at
most. It is then trained from scratch with the paper's networks, loss and Adam or L-BFGS, for
`--share` of the paper's epochs, beside one network and the authors' partition.
"""

import argparse
import tempfile
from itertools import product

import numpy as np

import adaptive_dd
from adaptive_dd.deep.training import advance, start
from adaptive_dd.fits.fit import Fit
from adaptive_dd.partition.files import from_document
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.reading.build import load_problem, with_settings
from benchmarks.authors import AUTHORS
from benchmarks.harness import case_file, in_parallel, publish
from benchmarks.paper import SETUPS, as_in_the_paper

COLUMNS = ("one network", "authors", "search")
MOST_SUBDOMAINS, TRIALS = 4, 8


def _found(name: str) -> object:
    problem = with_settings(load_problem(case_file(name)), "network", kind="deep")
    problem = with_settings(problem, "search", max_subdomains=MOST_SUBDOMAINS, confirmation=1)
    with tempfile.TemporaryDirectory() as folder:
        result = adaptive_dd.search(problem, trials=TRIALS, workers=1, workspace=folder)
        return result.solution().partition


def error_of(name: str, column: str, share: float) -> float:
    given = _found(name) if column == "search" else AUTHORS[name] if column == "authors" else []
    problem = as_in_the_paper(name)
    blind, budget = problem.blind, Budget(iterations=round(share * SETUPS[name].epochs))
    partition = from_document(given, blind)
    fit = Fit(
        blind, partition, advance(blind, partition, start(blind, partition, 0), Meter(budget))
    )
    assert problem.reference is not None
    error = problem.reference.errors(fit.values)[0]
    print(f"{name}, {column}, {partition.count} subdomain(s): {error:.2g}", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(SETUPS))
    parser.add_argument("--share", type=float, default=0.25)
    given = parser.parse_args()
    jobs = [(*job, given.share) for job in product(given.problems, COLUMNS)]
    errors = np.reshape(in_parallel(error_of, jobs), (-1, len(COLUMNS)))
    rows = [
        [name, SETUPS[name].training["optimizer"], round(given.share * SETUPS[name].epochs), *row]
        for name, row in zip(given.problems, errors, strict=True)
    ]
    publish("transfer", ("problem", "optimizer", "epochs", *COLUMNS), rows)


if __name__ == "__main__":
    main()
