"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Problem = Annotated[str, Argument(help="A TOML file, or a built-in name such as heat or burgers.")]
Study = Annotated[str, Argument(help="The study's name.")]
Folder = Annotated[Path, Option("--workspace", help="Where studies are kept.")]
Storage = Annotated[
    str | None,
    Option(envvar="ADAPTIVE_DD_STORAGE", metavar="URL", help="A database instead of optuna.db."),
]
Tracking = Annotated[
    str | None,
    Option(envvar="ADAPTIVE_DD_TRACKING_URI", metavar="URI", help="MLflow instead of mlflow.db."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Trials = Annotated[int | None, Option(help="Search trials in all (24, unless --minutes is given).")]
Minutes = Annotated[float | None, Option(help="Time for this call, confirmation included.")]
Tolerance = Annotated[
    float | None,
    Option(metavar="E", help="Stop once the solution is trusted and its estimate is under E."),
]
Workers = Annotated[int | None, Option(help="Trials at once (the machine's cores).")]
Memory = Annotated[
    float | None,
    Option(
        metavar="GB", help="The most that all processes hold (a quarter of the machine's, or 2)."
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")
]
Trainer = Annotated[
    str | None,
    Option(metavar="MODULE:FUNCTION", help="Your own function, which trains each trial."),
]
Seed = Annotated[int, Option(help="The random seed.")]
Backend = Annotated[str | None, Option(help="numba (the default on a CPU) or torch.")]
Device = Annotated[str | None, Option(help="cpu, or cuda through the torch backend.")]
Out = Annotated[Path, Option(help="The folder to write.")]
Force = Annotated[bool, Option("--force", help="Replace an export that is already there.")]
Formats = Annotated[
    list[str] | None,
    Option(
        "--format", help="Also write xpinn, points, python, torch, vtu, deepxde, trials, or all."
    ),
]
Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on.")]
WORKSPACE = Path("dd-workspace")
