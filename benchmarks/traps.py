"""Is a trusted output within its error bar? python -m benchmarks.traps [--drawn COUNT]

Without `--drawn`, each problem of `problems/traps` is trained and searched. With it, that many
problems with known answers are drawn, from all kinds in turn, and trained.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomli_w

import adaptive_dd
from adaptive_dd.errors import InputError, RunError
from benchmarks.cases import delivered
from benchmarks.drawn import closed_forms, faceted
from benchmarks.harness import ROOT, case_file, command, in_parallel, publish

TRAPS = sorted(file.stem for file in (ROOT / "benchmarks/problems/traps").glob("*.toml"))
KINDS = ("pulse", "capacity", "weight", "growth", "corner", "faceted")
OUTCOMES = ("right, bar under 3%", "right, wider bar", "untrusted", "refused", "TRUSTED AND WRONG")
SHARP, WIDE, UNTRUSTED, REFUSED, WRONG = OUTCOMES
TRUTHS_ERROR = 1e-12


def draw(kind: str, seed: int, folder: Path) -> Path:
    """Write a problem of this kind, with the true values of its outputs as its reference."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    if kind == "faceted":
        tables, truths = faceted.draw(rng, folder)
    else:
        tables, truths = getattr(closed_forms, kind)(rng)
    (folder / "drawn.toml").write_text(tomli_w.dumps(tables | {"reference": truths}))
    return folder / "drawn.toml"


def judged(found: dict[str, Any]) -> tuple[str, str]:
    """Return the outcome of a run, and its worst figure or its first warning."""
    if not found["trusted"]:
        return UNTRUSTED, found["warnings"][0]
    best = found["best"]
    numbers = [delivered(best) | {"value": 1.0}, *best["outputs"].values()]
    unknowns = best["unknowns"].values()
    numbers += [each | {"error_estimate": each["standard_error"]} for each in unknowns]
    pairs = [
        (each["error"] / size, each["error_estimate"] / size)
        for each in numbers
        if each["error"] is not None and (size := abs(each["value"]) or 1e-300)
    ]
    error, bar = max(pairs, key=lambda pair: pair[0] / max(pair[1], TRUTHS_ERROR))
    outcome = SHARP if max(bar for _, bar in pairs) < 0.03 else WIDE
    is_wrong = error > max(3 * bar, TRUTHS_ERROR)
    return WRONG if is_wrong else outcome, f"off by {error:.1e}, with a bar of {bar:.1e}"


def trained(file: Path, seconds: float) -> tuple[str, str]:
    try:
        return judged(adaptive_dd.train(file, seconds=seconds).to_json())
    except (InputError, RunError) as error:
        return REFUSED, str(error)


def on_drawn(kind: str, seed: int, seconds: float) -> str:
    with TemporaryDirectory() as folder:
        outcome, reason = trained(draw(kind, seed, Path(folder)), seconds)
    print(kind, seed, outcome, reason[:150], sep="; ", flush=True)
    return outcome


def on_trap(name: str, seconds: float) -> list[str]:
    with TemporaryDirectory() as folder:
        found = command("search", case_file(name), "--minutes", 0.5, "--workspace", folder)[0]
    row = [name, *(f"{a}: {b[:90]}" for a, b in (trained(case_file(name), seconds), judged(found)))]
    print(*row, sep="; ", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="traps, or kinds of drawn problem")
    parser.add_argument("--drawn", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--workers", type=int, default=0)
    given = parser.parse_args()
    if not given.drawn:
        rows = [on_trap(name, given.seconds) for name in given.names or TRAPS]
        return publish("traps", ("trap", "train", "search"), rows)
    kinds = given.names or KINDS
    seeds = range(given.first_seed, given.first_seed + given.drawn // len(kinds))
    jobs = [(kind, seed, given.seconds) for seed in seeds for kind in kinds]
    outcomes = in_parallel(on_drawn, jobs, given.workers)
    counts = Counter((job[0], outcome) for job, outcome in zip(jobs, outcomes, strict=True))
    publish("drawn", ("kind", *OUTCOMES), [[k, *(counts[k, o] for o in OUTCOMES)] for k in kinds])


if __name__ == "__main__":
    main()
