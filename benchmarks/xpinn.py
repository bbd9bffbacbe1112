"""What a partition gains in the user's own XPINN: python -m benchmarks.xpinn [CASE ...]

A search has six minutes of one core, as `--minutes 3` has on two. Its best partition, and one
network with the best recipe that it found, then train from scratch on new seeds. So do both with
the plain recipe, which parts the gain of the cuts from that of the recipe. The kernel trains them,
or with `--script` the exported scripts do. A finished search is kept, and used again.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import torch

import adaptive_dd
from adaptive_dd.arrays import Array
from adaptive_dd.execution.executors import cores
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.layout import Layout, lay_out
from adaptive_dd.problem.model import Problem
from adaptive_dd.recipes.drafting import plain_recipe
from adaptive_dd.recipes.recipe import Recipe, recipe_from_json
from adaptive_dd.recipes.size import epochs_of
from adaptive_dd.recipes.training import Run, trained
from adaptive_dd.study.result import Result
from benchmarks.harness import RESULTS, command, one_thread, publish

CASES = ("convection", "shock", "front", "peak", "wave")
CORE_MINUTES, FIRST_NEW_SEED = 6.0, 1001
WORKSPACE = RESULTS / "xpinn-workspace"


def searched(case: str, core_minutes: float = CORE_MINUTES) -> Result:
    try:
        return adaptive_dd.load_study(Path(case).stem, workspace=WORKSPACE)
    except adaptive_dd.InputError:
        workers = min(cores(), 2)
        options = ("--minutes", core_minutes / workers, "--workers", workers)
        command("search", case, *options, "--workspace", WORKSPACE)
        return adaptive_dd.load_study(Path(case).stem, workspace=WORKSPACE)


def found(problem: Problem, result: Result, number: int) -> tuple[Layout, Recipe]:
    blind, document = with_learned_scales(problem.blind), result.solution(number).partition
    layout = lay_out(blind, from_document(document, blind))
    return layout, recipe_from_json(layout, document["recipe"])


def error_by_kernel(problem: Problem, layout: Layout, recipe: Recipe, seeds: int) -> float:
    assert problem.reference is not None
    runs = [Run(layout, recipe, epochs_of(problem), FIRST_NEW_SEED + k) for k in range(seeds)]
    return geometric_mean(problem.reference.errors(fit.values)[0] for fit in trained(runs))


def error_by_script(problem: Problem, result: Result, number: int, seeds: int) -> float:
    assert problem.reference is not None
    with tempfile.TemporaryDirectory() as folder:
        out = result.export(Path(folder, "out"), trial=number, formats=["xpinn"])
        train, errors = runpy.run_path(str(out / "train_xpinn.py"))["train"], []
    for seed in range(FIRST_NEW_SEED, FIRST_NEW_SEED + seeds):
        began, model = time.perf_counter(), train(seed)

        def values(points: Array, model: torch.nn.Module = model) -> Array:
            return model(torch.tensor(problem.domain.to_user(points))).detach().numpy()

        errors.append(problem.reference.errors(values)[0])
        seconds = time.perf_counter() - began
        print(f"{problem.name}, trial {number}: {errors[-1]:.2g} in {seconds:.0f} s", flush=True)
    return geometric_mean(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plain-seeds", type=int, default=1)
    parser.add_argument("--core-minutes", type=float, default=CORE_MINUTES)
    parser.add_argument("--script", action="store_true")
    given, rows = parser.parse_args(), []
    one_thread()
    for case in given.cases:
        problem, result = adaptive_dd.load_problem(case), searched(case, given.core_minutes)
        assert result.best and result.baseline
        numbers = (result.baseline["number"], result.best["number"])
        both = {number: found(problem, result, number) for number in numbers}
        errors = {
            number: error_by_script(problem, result, number, given.seeds)
            if given.script
            else error_by_kernel(problem, *both[number], given.seeds)
            for number in both
        }
        plain = [
            error_by_kernel(problem, layout, plain_recipe(layout), given.plain_seeds)
            for layout, _ in (both[number] for number in numbers if given.plain_seeds)
        ]
        single, best = (errors[number] for number in numbers)
        rows.append([problem.name, result.best["subdomains"], *plain, single, best, single / best])
        print(*rows[-1], len(result.trials), "trials", flush=True)
    means = [geometric_mean(column) for column in list(zip(*rows, strict=True))[2:]]
    header = [
        "case",
        "subdomains",
        *["one network, plain", "cuts, plain"] * bool(given.plain_seeds),
    ]
    header += ["one network, its recipe", "cuts and recipe", "gain"]
    publish(f"xpinn{'-script' * given.script}", header, [*rows, ["geometric mean", "", *means]])


if __name__ == "__main__":
    main()
