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
from itertools import count
from math import inf
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from adaptive_dd import __version__
from adaptive_dd.arrays import Array
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.geometry.simplices import Simplices
from adaptive_dd.networks.shallow import Features, ShallowSubnets
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.tiles import Root, Tile
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.entries import Entries
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.solving.passes import Finished, Pass
from adaptive_dd.tiles.solving.solution import TileSolution

Stage: TypeAlias = Literal["training", "correction"]
UNKNOWNS = "unknowns"
"""The entry with an inverse problem's fitted values. Whoever replaces it removes all others."""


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
    Entries(folder).keep_only(())
    with suppress(OSError):
        folder.rmdir()


def entries_of(folder: Path, problem: Problem, run: object) -> Entries:
    """Return a run's entries, after removing any that another run has left."""
    entries, scales = Entries(folder), (*problem.scales.offsets, *problem.scales.sizes)
    identity = [__version__, problem.source.fingerprint, [f"{x:.9g}" for x in scales]]
    identity.append(json.dumps(run))
    if (found := entries.read("identity")) is None or found[0] != identity:
        entries.keep_only([UNKNOWNS])
        entries.write("identity", identity, {})
    return entries


class Windows:
    """The finished windows of the pass `name`, which began on these tiles."""

    def __init__(
        self,
        entries: Entries,
        name: str,
        features: Features,
        tolerance: float,
        tiles: Sequence[Tile],
    ) -> None:
        self._entries, self._name, self._features = entries, name, features
        self._cuts = sorted({cut for tile in tiles for cut, _ in tile.sides}, key=repr)
        self._mesh = tiles[0].root and tiles[0].root.mesh
        self.aim = [features.degree, tolerance]

    def read(self, most: float = inf) -> list[Finished]:
        """Return the first windows. Those after a gap are removed, to be solved again."""
        found: list[Finished] = []
        while len(found) < most and (entry := self._entries.read(f"{self._name}-{len(found)}")):
            if not np.array_equal(entry[1]["frequencies"], self._features.frequencies):
                break
            found.append(_window(*entry, self._features, self._cuts, self._mesh))
        kept = {f"{self._name}-{number}" for number in range(len(found))}
        self._entries.keep_only(kept, f"{self._name}-")
        return found

    def write(self, number: int, window: Finished) -> None:
        header, arrays = _entry(window, self._cuts)
        self._entries.write(f"{self._name}-{number}", header | {"aim": self.aim}, arrays)


class FolderJournal(Journal):
    """The journal of a run by the clock.

    `run` names whatever the run depends on besides the problem, such as its partition.
    """

    def __init__(self, folder: Path, problem: Problem, run: object) -> None:
        self._entries = entries_of(folder, problem, run)
        self._problem, self._passes = problem, Counter[str]()
        if found := self._entries.read("networks"):
            (tree, self.is_trained, last_pass), weights = found[0], found[1]["weights"].tobytes()
            partition = Partition(tree_from_json(tree, problem))
            checkpoint = Checkpoint.from_bytes(weights, problem.scales)
            self.networks = Fit(problem, partition, checkpoint, LastPass(*last_pass))

    def keep(self, fit: Fit, is_trained: bool = False) -> None:
        header = [
            tree_to_json(fit.partition.root, self._problem),
            is_trained,
            astuple(fit.last_pass),
        ]
        weights = np.frombuffer(fit.checkpoint.to_bytes(), np.uint8)
        self._entries.write("networks", header, {"weights": weights})
        self._entries.keep_only((), "training-")
        self._passes["training"] = 0

    def unfinished(self, stage: Stage) -> Aim | None:
        first = self._entries.read(f"{stage}-{self._passes[stage]}-0")
        return Aim(*first[0]["aim"]) if first else None

    def next_pass(
        self, stage: Stage, features: Features, tolerance: float, tiles: Sequence[Tile]
    ) -> Pass:
        name = f"{stage}-{self._passes[stage]}"
        self._passes[stage] += 1
        windows = Windows(self._entries, name, features, tolerance, tiles)
        numbers = count(len(earlier := windows.read()))
        return Pass(earlier, lambda window: windows.write(next(numbers), window))


def _entry(window: Finished, cuts: list[Cut]) -> tuple[dict[str, Any], dict[str, Array]]:
    on_tiles, subnets = window.on_tiles, window.on_tiles.subnets
    tiles = [
        [tile.lower, tile.upper, [(cuts.index(cut), inside) for cut, inside in tile.sides]]
        for tile in on_tiles.tiles
    ]
    header = {"tiles": tiles, "figures": window[1:], "stability": on_tiles.stability}
    arrays = {name: getattr(subnets, name) for name in ("lower", "upper", "weights")}
    if subnets.turns is not None:
        arrays |= {"turns": subnets.turns, "roots": Cells(on_tiles.tiles).roots}
    arrays |= {"residuals": on_tiles.residuals, "counts": on_tiles.counts}
    arrays |= {"frequencies": subnets.features.frequencies}
    arrays |= {"free_mode": on_tiles.free_mode.subnets.weights} if on_tiles.free_mode else {}
    arrays |= {} if on_tiles.responses is None else {"responses": on_tiles.responses}
    faults = bool(on_tiles.is_unstable), bool(on_tiles.is_unbalanced)
    header["found"] = [on_tiles.unseen, on_tiles.magnified, *faults]
    return header | {"converged": bool(on_tiles.converged)}, arrays


def _window(
    header: dict[str, Any],
    arrays: dict[str, Array],
    features: Features,
    cuts: list[Cut],
    mesh: Simplices | None,
) -> Finished:
    tiles = [
        Tile(tuple(lower), tuple(upper), tuple((cuts[k], inside) for k, inside in sides))
        for lower, upper, sides in header["tiles"]
    ]
    if mesh:
        tiles = [
            tile._replace(root=Root(mesh, k))
            for tile, k in zip(tiles, arrays["roots"].tolist(), strict=True)
        ]

    def on_tiles(weights: Array, *state: Any) -> TileSolution:
        subnets = ShallowSubnets(
            features, arrays["lower"], arrays["upper"], weights, arrays.get("turns")
        )
        return TileSolution(tiles, subnets, arrays["residuals"], arrays["counts"], *state)

    mode = on_tiles(arrays["free_mode"]) if "free_mode" in arrays else None
    state: tuple[Any, ...] = header["converged"], header["stability"], mode, arrays.get("responses")
    state += tuple(header["found"])
    return Finished(on_tiles(arrays["weights"], *state), *header["figures"])
