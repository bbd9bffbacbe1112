"""The journal of a run of counted work, which must end the same however often it is stopped.

A pass that goes on after its finished windows differs a little from one that never stopped, since
it has lost its factors and its tables. So such a run stops by itself: after each leg of so much
work, it keeps its windows and its meters' readings, and goes on from those alone. A run that was
killed is made again from its start, and each pass leaps to the end of its last leg.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from adaptive_dd.networks.shallow import Features
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.planning.budget import FLOPS_PER_SECOND, Budget, Meter, in_work
from adaptive_dd.planning.entries import Entries
from adaptive_dd.planning.journal import Journal, Stage, Windows, entries_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.solving.passes import Finished, Pass
from adaptive_dd.tiles.solving.window import WindowSolver

MOST_LEGS, SHORTEST_LEG = 32, 2 * FLOPS_PER_SECOND
"""Each stop costs about a window, so there are only so many, with at least this work between."""

_T = TypeVar("_T")


class _LegEnded(Exception):
    pass


class _CountedPass(Pass):
    def __init__(self, entries: Entries, name: str, windows: Windows, leg: float) -> None:
        super().__init__()
        self._entries, self._name, self._windows, self._leg = entries, name, windows, leg

    def _leap(self, meter: Meter, start: object) -> list[Finished]:
        """Return the windows of the finished legs, and set the meters to what they had taken."""
        found = self._entries.read(self._name)
        if found and found[0]["start"] == start:
            windows = self._windows.read(found[0]["windows"])
            if len(windows) == found[0]["windows"]:
                meter.set_readings(found[0]["readings"])
                meter.limits_met.update(found[0]["limits"])
                return windows
        self._entries.keep_only((), f"{self._name}-")
        return []

    def in_legs(self, solver: WindowSolver, leg: Callable[[WindowSolver, Pass], _T]) -> _T:
        meter = solver.meter
        assert isinstance(meter, Meter)
        start = [meter.readings, self._windows.aim]
        windows = self._leap(meter, start)

        def add(window: Finished) -> None:
            windows.append(window)
            if meter.work > began + self._leg:
                raise _LegEnded

        while True:
            earlier, began = tuple(windows), meter.work
            with suppress(_LegEnded):
                return leg(solver.afresh(), Pass(earlier, add))
            for number in range(len(earlier), len(windows)):
                self._windows.write(number, windows[number])
            figures = {"start": start, "windows": len(windows), "readings": meter.readings}
            self._entries.write(self._name, figures | {"limits": sorted(meter.limits_met)}, {})


class CountedJournal(Journal):
    """`run` names whatever the run depends on besides the problem and its budget."""

    def __init__(self, folder: Path, problem: Problem, run: object, budget: Budget) -> None:
        work = in_work(problem, budget).work
        self._entries, self._passes = entries_of(folder, problem, [run, work]), 0
        self._leg = max(work / MOST_LEGS, SHORTEST_LEG)

    def next_pass(
        self, stage: Stage, features: Features, tolerance: float, tiles: Sequence[Tile]
    ) -> Pass:
        name, self._passes = f"{stage}-{self._passes}", self._passes + 1
        windows = Windows(self._entries, name, features, tolerance, tiles)
        return _CountedPass(self._entries, name, windows, self._leg)
