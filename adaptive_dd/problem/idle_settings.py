"""Settings that a run would have to ignore. It is refused instead."""

from adaptive_dd.errors import InputError
from adaptive_dd.problem.model import Problem

_HEEDED_BY_TILES = {"iterations", "backend", "device"}
_OF_THE_PAPERS_LOSS = ("interface_residual_weight", "interface_gradient_weight")


def idle_settings(problem: Problem) -> list[str]:
    """Return a sentence for each setting that has no effect on this problem."""
    training, found = problem.training, list[str]()
    given = training.model_dump(exclude_defaults=True).keys()
    deep = 'remove it, or set kind = "deep" under [network]'
    if problem.kind == "shallow":
        keys = sorted(given - _HEEDED_BY_TILES)
        return found + [
            f"`training.{key}` has no effect on shallow subnets; {deep}" for key in keys
        ]
    if "learning_rate" in given and training.optimizer == "lm":
        found.append('`training.learning_rate` has no effect unless optimizer is "adam" or "lbfgs"')
    keys = [key for key in _OF_THE_PAPERS_LOSS if key in given and training.loss != "paper"]
    return found + [f'`training.{key}` has no effect unless loss is "paper"' for key in keys]


def refuse_idle_settings(problem: Problem) -> None:
    for sentence in idle_settings(problem):
        raise InputError(sentence)
