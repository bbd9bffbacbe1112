"""Our partition and recipe on the paper's problems: python -m benchmarks.transfer [PROBLEM ...]

All runs have the paper's networks, optimizer, rate and residual points, for `--share` of its
epochs. One network and the authors' partition also have the paper's loss and fixed points. The
search chooses the rest, for its partition and for one network, and both then train on a new seed.
"""

import argparse
import tempfile

import adaptive_dd
from adaptive_dd.problem.reading.build import load_problem, with_settings
from benchmarks.harness import case_file, one_thread, publish
from benchmarks.paper import MODELS, SETUPS, reproduce

MOST_SUBDOMAINS = 4
COLUMNS = ("one network", "authors", "one network, our recipe", "our partition and recipe")


def _ours(name: str, epochs: int, minutes: float) -> tuple[float, float, int, int]:
    setup, problem = SETUPS[name], load_problem(case_file(name))
    kept = {key: setup.training[key] for key in ("optimizer", "learning_rate", "residual_points")}
    problem = with_settings(problem, "training", epochs=epochs, **kept)
    problem = with_settings(
        problem, "network", depth=setup.depth, width=20, activation=setup.activation
    )
    with tempfile.TemporaryDirectory() as folder:
        options = {"minutes": minutes, "workers": 1, "subdomains": MOST_SUBDOMAINS}
        result = adaptive_dd.search(problem, workspace=folder, **options)  # type: ignore[arg-type]
        single, best = result.baseline, result.best
    assert single and best
    print(f"{name}: {len(result.trials)} trials. {result.verdict}", flush=True)
    return single["error"], best["error"], best["subdomains"], min(single["epochs"], best["epochs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(SETUPS))
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--minutes", type=float, default=60)
    given, rows = parser.parse_args(), []
    one_thread()
    for name in given.problems:
        models = [k for k, model in enumerate(MODELS) if model.problem == name]
        best_printed = min(models[1:], key=lambda k: MODELS[k].error)
        theirs = [reproduce(k, given.share)[2] for k in (models[0], best_printed)]
        epochs = round(given.share * SETUPS[name].epochs)
        rows.append([name, epochs, *theirs, *_ours(name, epochs, given.minutes)])
        print(*rows[-1], flush=True)
    publish("transfer", ("problem", "epochs", *COLUMNS, "subdomains", "our epochs"), rows)


if __name__ == "__main__":
    main()
