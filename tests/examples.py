"""Small problems for the tests, and short ways to train them."""

from adaptive_dd import load_problem
from adaptive_dd.partition.files import from_texts
from adaptive_dd.partition.layout import with_pinned

QUICK = """
fields = ["u"]
equations = ["u_t = 0.3*u_xx"]
conditions = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]

[domain]
x = [0, 1]
t = [0, 1]

[network]
width = 6
depth = 2

[training]
iterations = 16

[search]
confirmation = 2
max_subdomains = 4

[reference]
u = "exp(-0.3*pi^2*t)*sin(pi*x)"
"""
SQUARE = {"x": [0, 1], "y": [0, 1]}
STRIP = {"x": [0, 1], "t": [0, 1]}


def problem_of(equations="laplace(u) = 0", conditions="u = x on boundary", domain=SQUARE, **more):
    given = {"fields": ["u"], "equations": equations, "conditions": conditions, "domain": domain}
    return load_problem(given | more, stored=True)


def fit_of(problem, cuts=(), iterations=0, seed=0):
    from adaptive_dd.deep.training import advance, start
    from adaptive_dd.fits.fit import Fit
    from adaptive_dd.planning.budget import Budget, Meter

    blind = load_problem(problem, stored=True).blind
    partition = with_pinned(blind, from_texts(list(cuts), blind))
    checkpoint = start(blind, partition, seed)
    for _ in range(2 if iterations else 0):
        checkpoint = advance(blind, partition, checkpoint, Meter(Budget(iterations=iterations / 2)))
    return Fit(blind, partition, checkpoint)


def error_of(fit, problem):
    return load_problem(problem, stored=True).reference.errors(fit.values)[0]


def without_times(summary):
    """Return what must be equal between two runs of one study."""
    trials = [*summary["trials"], *summary["confirmations"], summary["best"]]
    return [{key: value for key, value in t.items() if key != "seconds"} for t in trials]
