"""Which constants the observations leave undetermined, alone or in combination."""

from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.inverse.fitting import Fitter
from adaptive_dd.inverse.forward import UNSOLVABLE
from adaptive_dd.inverse.linearised import Linearised
from adaptive_dd.inverse.parameters import Block

LOOSE = 0.7
"""A parameter with this standard error is known only to a factor of four either way."""

TIED, EXACTLY_TIED = 0.1, 3e-4
"""Constants cannot be told apart if one combination is known this much more closely than another,
and they are loose; or, at the second ratio, however exact the data are."""

_PART, _TRIED_CHANGE, _UNCHANGED = 0.05, 0.3, 1e-3


def _listed(names: Sequence[str]) -> str:
    return " and ".join([", ".join(names[:-1]), names[-1]]) if names[1:] else names[0]


def _is_loose(block: Block, parameter: float, error: float) -> bool:
    """A value near zero is rightly less exact than its size, so it is measured by its guess."""
    if block.link.kind == "exp":
        return error > LOOSE
    size = max(abs(block.link.value(parameter)), 3 * abs(block.link.scale))
    return bool(error * block.link.slope(parameter) > LOOSE * size)


def undetermined(fitter: Fitter, fit: Linearised) -> Iterator[str]:
    """Yield a warning for each group of constants, or each function, that the data do not fix."""
    parameters, vector = fit.parameters, fit.response.vector
    errors, places = np.linalg.norm(fit.root, axis=1), parameters.constants
    blocks = [block for block in parameters.blocks if not block.axes]
    loose = np.array(list(map(_is_loose, blocks, vector[places], errors[places])), bool)
    named = np.zeros(len(places), bool)
    if len(places) > 1:
        # In units of each one's error with the others held, long axes are combinations.
        inverse = np.linalg.pinv(fit.root[places], 1e-15)
        alone = 1 / np.linalg.norm(inverse, axis=0)
        directions, lengths, _ = np.linalg.svd(fit.root[places] / alone[:, None], False)
        for direction, length in zip(directions.T, lengths, strict=True):
            group = np.abs(direction) > _PART
            is_tied = length > 1 / EXACTLY_TIED or (length > 1 / TIED and loose[group].any())
            if is_tied and group.sum() > 1 and not named[group].all():
                named |= group
                members = [block for block, is_in in zip(blocks, group, strict=True) if is_in]
                yield _tied(fitter, fit, members, places[group], (direction * alone)[group])
    for block, own in parameters.each():
        name = block.unknown.name
        if not block.axes and (loose & ~named)[list(places).index(own.start)]:
            value, slope = block.link.value(vector[own.start]), block.link.slope(vector[own.start])
            yield (
                f"the observations hardly determine {name}: it is {value:.3g}, with a standard "
                f"error of {abs(slope) * errors[own.start]:.2g}; measure where or when it has more "
                "effect, or give it a value under [parameters]"
            )
        elif block.axes and errors[own].min() > (LOOSE if block.link.kind == "exp" else 5):
            yield (
                f"the observations do not determine the level of the function {name} anywhere; "
                "give its value at some place as a condition, or measure a further quantity"
            )


def _tied(
    fitter: Fitter, fit: Linearised, blocks: list[Block], places: Array, direction: Array
) -> str:
    names = [block.unknown.name for block in blocks]
    remedy = "fix one of them under [parameters], or add measurements that depend on it alone"
    if len(names) > 2:
        return (
            f"the observations cannot tell {_listed(names)} apart: a change of one is made up for "
            f"by the others; {remedy}"
        )
    return (
        f"the observations cannot tell {_listed(names)} apart: only "
        f"{_combination(fitter, fit, blocks, places, direction)} is determined; {remedy}"
    )


def _combination(
    fitter: Fitter, fit: Linearised, blocks: list[Block], places: Array, direction: Array
) -> str:
    """Name what stays constant along `direction`.

    Slopes cannot tell a product from a sum, so both curves are followed for some way.
    """
    (first, second), now = blocks, fit.response
    pairs = list(zip(blocks, now.vector[places], strict=True))
    a, b = (block.link.value(p) for block, p in pairs)
    da, db = direction * [block.link.slope(p) for block, p in pairs]
    x, y, weight = first.unknown.name, second.unknown.name, -da / db
    term = y if abs(abs(weight) - 1) < 0.02 else f"{abs(weight):.3g}*{y}"
    kind = "the sum" if weight > 0 else "the difference"
    text = f"{kind} {x} {'+' if weight > 0 else '-'} {term} = {a + weight * b:.5g}"
    change = _TRIED_CHANGE * min(abs(a), abs(weight * b))
    curves = {text: (a + change, b - change / weight)}
    if a and b:
        power, factor = weight * b / a, 1 + change / abs(a)
        if abs(abs(power) - 1) < 0.02:
            text = (
                f"the product {x}*{y} = {a * b:.5g}"
                if power > 0
                else f"the ratio {x}/{y} = {a / b:.5g}"
            )
        else:
            text = f"the combination {x}*{y}^{power:.2g}"
        curves = {text: (a * factor, b * factor ** (-1 / power))} | curves

    def misses(text: str) -> float:
        vector = now.vector.copy()
        vector[places] = [k.link.parameter(v) for k, v in zip(blocks, curves[text], strict=True)]
        try:
            moved = fitter.solved(vector, now, slopes=False).readings - now.readings
        except UNSOLVABLE:
            return np.inf
        return float(np.linalg.norm(moved / fit.noise[fitter.model.groups]))

    floor = _UNCHANGED * np.linalg.norm(
        fit.response.slopes[:, places[0]] / fit.noise[fitter.model.groups]
    )
    # Where both curves are one, as for a ratio, the first name is the plainer.
    return min(curves, key=lambda text: max(misses(text), floor))
