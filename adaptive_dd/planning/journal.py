"""Keep a long run's finished windows on disk, so that a run that was stopped goes on after them.

A run has two stages. Training leaves its best networks so far, and the windows of the pass that is
under way. Correction leaves the windows of each of its levels. The journal is removed when the run
ends, and one from another problem or another version is not read, so it is no stored format.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from adaptive_dd import __version__
from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.networks.shallow import Features, ShallowSubnets
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.readers.grids import read_npz, write_npz
from adaptive_dd.tiles.solving.passes import Finished, Pass
from adaptive_dd.tiles.solving.solution import TileSolution

Stage: TypeAlias = Literal["training", "correction"]
_SUFFIX = ".journal"


class Aim(NamedTuple):
    """What a pass over the domain set out to do."""

    degree: int
    tolerance: float


class Journal:
    """The journal of a run that cannot be resumed. It keeps nothing."""

    networks: Fit | None = None
    is_trained = False

    def keep(self, fit: Fit, is_trained: bool = False) -> None:
        """Keep the best networks so far, in the place of the windows that led to them."""

    def unfinished(self, stage: Stage) -> Aim | None:
        """Return the aim of a stage's next pass, if an earlier call began it."""
        return None

    def next_pass(
        self, stage: Stage, features: Features, tolerance: float, tiles: Sequence[Tile]
    ) -> Pass:
        return Pass()


NO_JOURNAL = Journal()


def discard(folder: Path) -> None:
    """Remove a journal. Whatever else its folder holds stays."""
    for file in folder.glob(f"*{_SUFFIX}"):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


class FolderJournal(Journal):
    """`run` names whatever the run depends on besides the problem, such as its partition."""

    def __init__(self, folder: Path, problem: Problem, run: object) -> None:
        self._folder, self._problem, self._passes = folder, problem, Counter[str]()
        scales = [f"{x:.9g}" for x in (*problem.scales.offsets, *problem.scales.sizes)]
        identity = [__version__, problem.source.fingerprint, scales, json.dumps(run)]
        if (found := self._read("identity")) is None or found[0] != identity:
            discard(folder)
            self._write("identity", identity, {})
        if found := self._read("networks"):
            (tree, self.is_trained, last_pass), weights = found[0], found[1]["weights"].tobytes()
            partition = Partition(tree_from_json(tree, problem))
            checkpoint = Checkpoint.from_bytes(weights, problem.scales)
            self.networks = Fit(problem, partition, checkpoint, LastPass(*last_pass))

    def _write(self, name: str, header: object, arrays: dict[str, Array]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft, text = self._folder / f"draft{_SUFFIX}", json.dumps(header).encode()
        draft.write_bytes(write_npz(arrays | {"header": np.frombuffer(text, np.uint8)}))
        draft.replace(self._folder / f"{name}{_SUFFIX}")

    def _read(self, name: str) -> tuple[Any, dict[str, Array]] | None:
        """Return an entry, unless it is missing or a power cut has left it torn."""
        with suppress(FileNotFoundError, InputError):
            arrays = read_npz((self._folder / f"{name}{_SUFFIX}").read_bytes())
            return json.loads(arrays["header"].tobytes()), arrays
        return None

    def _drop(self, prefix: str) -> None:
        for file in sorted(self._folder.glob(f"{prefix}-*{_SUFFIX}")):
            file.unlink()

    def keep(self, fit: Fit, is_trained: bool = False) -> None:
        header = [
            tree_to_json(fit.partition.root, self._problem),
            is_trained,
            astuple(fit.last_pass),
        ]
        weights = np.frombuffer(fit.checkpoint.to_bytes(), np.uint8)
        self._write("networks", header, {"weights": weights})
        self._drop("training")
        self._passes["training"] = 0

    def unfinished(self, stage: Stage) -> Aim | None:
        first = self._read(f"{stage}-{self._passes[stage]}-0")
        return Aim(*first[0]["aim"]) if first else None

    def next_pass(
        self, stage: Stage, features: Features, tolerance: float, tiles: Sequence[Tile]
    ) -> Pass:
        name, earlier = f"{stage}-{self._passes[stage]}", list[Finished]()
        self._passes[stage] += 1
        cuts = sorted({cut for tile in tiles for cut, _ in tile.sides}, key=repr)
        while entry := self._read(f"{name}-{len(earlier)}"):
            if not np.array_equal(entry[1]["frequencies"], features.frequencies):
                break
            earlier.append(_window(*entry, features, cuts))
        written = list(earlier)
        # What follows a gap belongs to windows that are about to be solved again.
        for file in self._folder.glob(f"{name}-*{_SUFFIX}"):
            if int(file.stem.rpartition("-")[2]) >= len(earlier):
                file.unlink()

        def add(window: Finished) -> None:
            header, arrays = _entry(window, cuts)
            self._write(
                f"{name}-{len(written)}", header | {"aim": [features.degree, tolerance]}, arrays
            )
            written.append(window)

        return Pass(earlier, add)


def _entry(window: Finished, cuts: list[Cut]) -> tuple[dict[str, Any], dict[str, Array]]:
    on_tiles, subnets = window.on_tiles, window.on_tiles.subnets
    tiles = [
        [tile.lower, tile.upper, [(cuts.index(cut), inside) for cut, inside in tile.sides]]
        for tile in on_tiles.tiles
    ]
    header = {"tiles": tiles, "figures": window[1:], "stability": on_tiles.stability}
    arrays = {name: getattr(subnets, name) for name in ("lower", "upper", "weights")}
    arrays |= {"residuals": on_tiles.residuals, "counts": on_tiles.counts}
    arrays |= {"frequencies": subnets.features.frequencies}
    arrays |= {"free_mode": on_tiles.free_mode.subnets.weights} if on_tiles.free_mode else {}
    arrays |= {} if on_tiles.responses is None else {"responses": on_tiles.responses}
    faults = bool(on_tiles.is_unstable), bool(on_tiles.is_unbalanced)
    header["found"] = [on_tiles.unseen, on_tiles.magnified, *faults]
    return header | {"converged": bool(on_tiles.converged)}, arrays


def _window(
    header: dict[str, Any], arrays: dict[str, Array], features: Features, cuts: list[Cut]
) -> Finished:
    tiles = [
        Tile(tuple(lower), tuple(upper), tuple((cuts[k], inside) for k, inside in sides))
        for lower, upper, sides in header["tiles"]
    ]

    def on_tiles(weights: Array, *state: Any) -> TileSolution:
        subnets = ShallowSubnets(features, arrays["lower"], arrays["upper"], weights)
        return TileSolution(tiles, subnets, arrays["residuals"], arrays["counts"], *state)

    mode = on_tiles(arrays["free_mode"]) if "free_mode" in arrays else None
    state: tuple[Any, ...] = header["converged"], header["stability"], mode, arrays.get("responses")
    state += tuple(header["found"])
    return Finished(on_tiles(arrays["weights"], *state), *header["figures"])
