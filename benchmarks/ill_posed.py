"""What is said of a problem without one stable solution? python -m benchmarks.ill_posed

The first line of each file in `problems/ill-posed` gives its true fault. It is shown beside the
refusal, or beside the first warning after a short run.
"""

from pathlib import Path

import adaptive_dd
from adaptive_dd.errors import InputError
from benchmarks.harness import ROOT, in_parallel, publish

SECONDS = 4


def measure(file: Path) -> list[object]:
    fault = file.read_text().splitlines()[0].removeprefix("# ")
    try:
        found = adaptive_dd.train(file, seconds=SECONDS).to_json()
    except InputError as error:
        return [file.stem, fault, "refused", error]
    outcome = "trusted" if found["trusted"] else "not trusted"
    return [file.stem, fault, outcome, "".join(found["warnings"][:1])]


def main() -> None:
    files = sorted((ROOT / "benchmarks/problems/ill-posed").glob("*.toml"))
    rows = in_parallel(measure, [(file,) for file in files])
    publish("ill-posed", ("problem", "true fault", "outcome", "message"), rows)


if __name__ == "__main__":
    main()
