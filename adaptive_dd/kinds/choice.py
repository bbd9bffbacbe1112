"""The one place that asks which kind of subnet is meant."""

from adaptive_dd.kinds.deep import Deep
from adaptive_dd.kinds.either import Either
from adaptive_dd.kinds.kind import Kind
from adaptive_dd.kinds.shallow import Shallow
from adaptive_dd.problem.model import Problem
from adaptive_dd.store.rows import Proposal

_KINDS: dict[str, Kind] = {"deep": Deep(), "shallow": Shallow(), "either": Either()}


def kind_of(problem: Problem) -> Kind:
    """Return the kind that a problem asks for, which searches it."""
    return _KINDS[problem.kind or "either"]


def trainer_of(proposal: Proposal) -> Kind:
    return _KINDS[proposal.kind]
