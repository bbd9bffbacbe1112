import pytest

from adaptive_dd.bounds.scores import Accuracy, Scores, SharpParts
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.study.verdict import verdict


def confirmed(number, bound):
    scores = Scores(
        1, (), SharpParts(bound, bound / 2, 1, 0, 0, (), ()), Accuracy(bound, bound / 2), {}, ()
    )
    proposal = Proposal("cluster" if number else "baseline", 0, 1 + bool(number), number)
    return Trial(number, proposal, Outcome("complete", 0, ("x <= 1",), scores=scores), round=9)


@pytest.mark.parametrize(
    ("bounds", "said"),
    [
        ((1e-2, 1e-4, 1), "gain over one network, at equal compute, is 100 times"),
        ((1e-4, 1e-2, 1), "Decomposing does not pay here"),
        ((1.1e-4, 1e-4, 1), "ties with one network"),
        ((1, 1e-4, 1.1e-4), "The leaders tie"),
    ],
)
def test_the_verdict_says_what_the_bounds_say(bounds, said):
    runs = [confirmed(*numbered) for numbered in enumerate(bounds)]
    text = verdict(runs[bounds.index(min(bounds))], runs[0], runs, pinned=False)
    assert said in text
    assert "5.0e-05" in text
