"""The size of the user's real run: its subnets, points and epochs, and what an epoch costs."""

from adaptive_dd.networks.channels import channels_for
from adaptive_dd.networks.subnet import weight_count
from adaptive_dd.problem.model import Problem

DEFAULT_EPOCHS, DEFAULT_WIDTH, DEFAULT_POINTS = 10_000, 20, 1536

_PER_JET_WEIGHT = 8.0
"""Modelled flops of the kernel for each point, channel and weight: two to go forward, four to go
back, and a third more for the surfaces and the activations."""


def epochs_of(problem: Problem) -> int:
    return problem.training.epochs or DEFAULT_EPOCHS


def points_of(problem: Problem) -> int:
    return problem.training.residual_points or DEFAULT_POINTS


def sizes_of(problem: Problem) -> tuple[int, ...]:
    hidden = [problem.network.width or DEFAULT_WIDTH] * problem.network.depth
    return (problem.dimension, *hidden, len(problem.fields))


def epoch_work(problem: Problem) -> float:
    """Return the modelled flops of an epoch, which are the same for every partition and recipe."""
    channels = len(channels_for(jet.orders for jet in problem.jets))
    in_float64 = 2 if problem.training.optimizer == "lbfgs" else 1
    weights = weight_count(sizes_of(problem))
    return _PER_JET_WEIGHT * in_float64 * channels * weights * points_of(problem)
