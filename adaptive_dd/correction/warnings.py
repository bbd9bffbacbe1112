"""Signs that a fit, or the estimate of its error, cannot be trusted."""

import numpy as np

from adaptive_dd.correction.sharp import SharpBound

LARGE_ERROR = 0.1
"""Past this the linearisation behind the estimate may fail, and the answer is of no use anyway."""

NEARLY_SINGULAR = 2e-5
"""A C1 below this loses five digits between the residual and the error."""

FLAT, FLAT_SHARE = 0.02, 0.3
"""A collapse: this share of the domain has under FLAT times the steepest slopes."""

HIDDEN_ERROR = 1e-3


def warnings_about_fit(sharp: SharpBound) -> tuple[str, ...]:
    fit, doubts = sharp.fit, []
    bound, estimate = sharp.figures(np.ones(len(fit.problem.fields)))
    relative_bound, relative_estimate = sharp.relative()
    if max(estimate, relative_estimate) > LARGE_ERROR or relative_bound > 1:
        doubts.append(
            f"the estimated error is {relative_estimate:.2g} and its bound {relative_bound:.2g}: "
            "this solution cannot be trusted, however small its loss"
        )
        points = fit.problem.domain.spread(12)
        slopes = np.linalg.norm(fit.gradients(points), axis=(0, 1))
        flat = slopes < FLAT * max(np.quantile(slopes, 0.95), 1.0)
        wrong = np.linalg.norm(sharp.correction(points), axis=1) > LARGE_ERROR
        if (flat & wrong).mean() > FLAT_SHARE:
            doubts.append(
                "the network has collapsed to a trivial solution in much of the domain; "
                "slabs that march away from the conditions usually cure that"
            )
    if sharp.stability < NEARLY_SINGULAR:
        doubts.append(
            f"the operator is nearly singular (C1 = {sharp.stability:.1e}): "
            "a condition may be missing, so that the solution is not unique"
        )
    if sharp.hidden.expansion**0.5 > HIDDEN_ERROR:
        doubts.append("a jump across a cut breaks the entropy condition: it is an expansion shock")
    if sharp.hidden.misplaced**0.5 > max(HIDDEN_ERROR, bound / 10):
        doubts.append(
            "a cut lies slightly off the characteristic or shock along which the solution jumps, "
            f"which hides an error of about {sharp.hidden.misplaced**0.5:.1g} from the loss"
        )
    return tuple(doubts)
