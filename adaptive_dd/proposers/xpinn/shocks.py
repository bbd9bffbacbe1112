"""Put a sketch's cuts on their shocks, since neither Adam nor a blind search can find them."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from adaptive_dd.deep.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.deep.training import start
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.fits.fit import Fit
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.planning.memory import LEAST_ROOM
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import NetworkSettings, TrainingSettings
from adaptive_dd.proposers.structures import Anchors


@lru_cache(maxsize=16)
def with_shocks_fitted(given: Problem, partition: Partition, anchored: Anchors) -> Partition:
    """Fit the shocks as a trial of our own small subnets does, and keep only the cuts."""
    problem = replace(given, network=NetworkSettings(), training=TrainingSettings())
    cuts = [
        AnchoredCut(partition.cuts.index(cut), at) for cut, at in anchored if cut in partition.cuts
    ]
    meter = Meter(Budget(standard_work(problem), memory=LEAST_ROOM))
    try:
        untrained = Fit(problem, partition, start(problem, partition, 0))
        return advance_with_cuts(untrained, cuts, meter).partition
    except (RunError, InputError, MemoryError, np.linalg.LinAlgError):
        return partition
