import ast
import re
import subprocess
import sys
from pathlib import Path

import adaptive_dd

PACKAGE = Path(adaptive_dd.__file__).parent
LAYERS = """
errors arrays allowance threads compiling linalg expressions geometry readers problem hyperbolic
partition
networks loss fits quadrature deep recipes tiles planning bounds outputs inverse plots export
solution predictions store proposers mirror kinds execution study service cli
""".split()


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (p[1] for p in paths if p[0] == "adaptive_dd" and p[1] != "__version__")


def test_a_package_imports_only_those_above_it():
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py")):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert set(imported_layers(file)) <= set(LAYERS[: LAYERS.index(layer) + 1]), file


def test_the_numerics_know_no_clock():
    for package in LAYERS[: LAYERS.index("planning")]:
        for file in (PACKAGE / package).rglob("*.py"):
            assert not re.search("^(import time|from time )", file.read_text(), re.MULTILINE), file


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "adaptive_dd", "search", "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert ("--minutes" in done.stdout, "typer" in loaded) == (True, True)
    assert not loaded & {"numpy", "torch", "sympy", "sqlalchemy", "mlflow", "optuna"}


def test_a_coordinator_leaves_the_slow_imports_to_its_workers():
    code = "import sys, adaptive_dd.study.coordinator; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"optuna", "torch", "sklearn"} & set(loaded.split()) == {"optuna"}


def test_a_worker_starts_and_runs_the_baseline_without_the_slow_imports():
    code = """
import sys
from adaptive_dd import load_problem
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.execution.worker import load_trainer
from adaptive_dd.store.rows import Proposal
from adaptive_dd.planning.budget import Budget

load_trainer()
baseline = Proposal("baseline", 0, 1, 0, kind="either")
assert run(Task(load_problem("oscillator").source, baseline, 0, Budget(1e9), 60)).outcome.scores
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    slow = {"torch", "sklearn", "scipy.stats", "matplotlib", "numba"}
    assert slow & set(loaded.split()) == {"numba"}


def test_every_public_name_is_callable():
    assert all(callable(getattr(adaptive_dd, name)) for name in adaptive_dd.__all__)
