import ast
import subprocess
import sys
from pathlib import Path

import adaptive_dd

PACKAGE = Path(adaptive_dd.__file__).parent
LAYERS = (
    "errors arrays problem partition xpinn bounds plots export store search service cli".split()
)


def test_a_package_imports_only_those_above_it():
    for level, layer in enumerate(LAYERS):
        for file in [*PACKAGE.glob(f"{layer}/*.py"), *PACKAGE.glob(f"{layer}.py")]:
            imports = (
                n.module
                for n in ast.walk(ast.parse(file.read_text()))
                if isinstance(n, ast.ImportFrom)
            )
            ours = {module.split(".")[1] for module in imports if module.startswith("adaptive_dd.")}
            assert ours <= set(LAYERS[: level + 1]), file


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "adaptive_dd", "search", "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert ("--minutes" in done.stdout, "typer" in loaded) == (True, True)
    assert not loaded & {"numpy", "torch", "sympy", "sqlalchemy", "mlflow", "optuna"}


def test_every_public_name_is_callable_even_beside_a_package_of_that_name():
    from adaptive_dd.search.studies import search

    assert adaptive_dd.search is search
    assert all(callable(getattr(adaptive_dd, name)) for name in adaptive_dd.__all__)
