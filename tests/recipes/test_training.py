"""Recipes: the work that they keep to, their JSON, and training by them."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest

import adaptive_dd
from adaptive_dd import InputError, load_problem
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.windows import Windows
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.recipes.drafting import Roughness, drafted, plain_recipe
from adaptive_dd.recipes.recipe import recipe_from_json, recipe_to_json
from adaptive_dd.recipes.training import Run, Training, trained
from tests.examples import QUICK, STRIP, error_of, problem_of
from tests.recipes.small import recipe_for

HEAT = load_problem(tomllib.loads(QUICK))


def error(problem, cuts, epochs, **options):
    return error_of(trained([Run(*recipe_for(problem, cuts, **options), epochs, 0)])[0], problem)


@pytest.mark.parametrize("overlap", [0.0, 0.5])
@pytest.mark.parametrize("cuts", [[], ["t = 0.3", "t = 0.6"], ["x = 0.2 + t/2", "t = 0.5"]])
def test_every_recipe_passes_as_many_points_through_its_subnets(cuts, overlap):
    layout, recipe = recipe_for(with_settings(HEAT, "network", overlap=overlap), cuts, points=600)
    passes = {True: 0, False: 0}
    for loss, _, rates, _ in Training(Run(layout, recipe, 70, 0)).rounds():
        for place in (pool.place for pool in loss.pools):
            passes[bool(place.pieces)] += len(rates) * place.count * sum(map(len, place.reads))
    assert passes[False] == pytest.approx(70 * 600, rel=0.03 if overlap else 0)
    assert passes[True] <= 70 * 600 / 2 * (1.03 if overlap else 1)


def test_slabs_that_train_in_order_carry_a_wave_which_they_lose_together():
    problem, cuts = load_problem("convection"), [f"t = {k / 6}" for k in range(1, 6)]
    in_order, together = (
        error(problem, cuts, 600, width=12, points=300, in_order=k) for k in (1, 0)
    )
    assert in_order < 0.1 and together > 4 * in_order


@pytest.mark.parametrize(
    ("training", "network", "epochs"),
    [
        ({}, {}, 1500),
        ({"sampling": "fixed", "loss": "paper"}, {"activation": "sine"}, 1500),
        ({}, {"overlap": 0.6}, 1500),
        ({"optimizer": "lbfgs", "sampling": "fixed"}, {}, 150),
    ],
)
def test_heat_is_solved(training, network, epochs):
    problem = with_settings(with_settings(HEAT, "network", **network), "training", **training)
    assert error(problem, ["x = 0.4", "t = 0.5"], epochs) < 0.04


def test_millimetres_and_metres_train_alike():
    def rod(length, kelvin):
        numbers = {"L": 0.2 * length, "s": 1e4 * kelvin / length**2, "cold": 290 * kelvin}
        ends = ["u(0) = cold", "u'(L) = 0"]
        problem = problem_of("u'' + s*x/L = 0", ends, {"x": [0, "L"]}, parameters=numbers)
        (fit,) = trained([Run(*recipe_for(problem, ["x = L/3"]), 20, 0)])
        return fit.values(np.linspace(-1, 1, 9)[:, None]) / kelvin

    np.testing.assert_allclose(rod(1e3, 1e-6), rod(1, 1), 1e-4)


def test_points_drawn_by_the_residual_leave_the_loss_the_same_on_average():
    layout, recipe = recipe_for(load_problem("peak"), [], focus=0.9)
    frozen = replace(recipe, schedule=replace(recipe.schedule, rate=0.0))
    training, losses = Training(Run(layout, frozen, 3000, 0)), []
    for loss, draws, rates, taken in training.rounds():
        loss.descend(training.weights, draws, training.moments, rates, recipe.betas, taken)
        losses.append(loss.scratch.losses[0, 0])
    squares = loss.scratch.squares[: loss.pools[0].size] * loss.pools[0].place.count
    assert np.mean(losses[20:]) == pytest.approx(squares.mean(), rel=0.05)
    assert squares[draws[:, : recipe.places[0].count]].mean() > 5 * squares.mean()


def test_windows_add_up_to_one_and_have_the_slopes_of_their_values():
    layout, _ = recipe_for(HEAT, ["x = 0.3 + t/4", "t = 0.5"])
    windows, points = Windows.around(layout.frames, 0.4, 2), HEAT.domain.spread(7)
    orders, step = [(0, 0), (1, 0), (2, 0)], np.array([1e-6, 0])
    here, ahead, behind = (windows.jets(points + k * step, orders) for k in (0, 1, -1))
    np.testing.assert_allclose(here[:, 0].sum(axis=0), 1)
    np.testing.assert_allclose(here[:, 1:], (ahead - behind)[:, :2] / 2e-6, 1e-4, 1e-5)


def test_a_recipe_comes_back_from_its_json_with_each_interfaces_ends():
    layout, recipe = recipe_for(HEAT, ["x = 0.25 + t/2"])
    given = json.loads(json.dumps(recipe_to_json(layout, recipe)))
    (ends,) = given["terms"][-1]["ends"]
    np.testing.assert_allclose(sorted(ends), [[0.25, 0], [0.75, 1]], atol=1e-6)
    first, second = trained(
        [Run(layout, r, 10, 0) for r in (recipe, recipe_from_json(layout, given))]
    )
    points = HEAT.domain.spread(4)
    np.testing.assert_allclose(first.values(points), second.values(points), atol=1e-5)
    with pytest.raises(InputError, match="recipe does not fit this partition"):
        recipe_from_json(recipe_for(HEAT, ["t = 0.5", "x = 0.5"])[0], given)


def test_a_rate_that_the_user_gives_is_kept_and_the_plain_recipe_is_theirs():
    given = {"learning_rate": 0.002, "loss": "paper", "boundary_weight": 20.0}
    layout, _ = recipe_for(with_settings(HEAT, "training", **given), ["t = 0.25"])
    plain = plain_recipe(layout)
    assert drafted(layout, Roughness.unknown(layout), {}).schedule.rate == 0.002
    assert (plain.order, set(plain.schedule.rates(5))) == (((0, 1),), {0.002})
    assert [place.count for place in plain.places[:2]] == [30, 90]
    assert [place.weights[0] for place in plain.places[:3]] == pytest.approx([1, 1, 20])


def test_divergence_names_its_term():
    with pytest.raises(Diverged, match="equation 1 is not finite"):
        trained(
            [Run(*recipe_for(problem_of("u_t = log(u - 100)", "u = x at t = 0", STRIP), []), 5, 0)]
        )


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        ("heat", {"network": {"overlap": -1}}, "number from 0 to 4"),
        ("heat", {"training": {"optimizer": "lm"}, "network": {"overlap": 0.2}}, "adam"),
        ("two-layer-slab", {"network": {"overlap": "search"}}, "materials"),
    ],
)
def test_overlap_is_refused_where_it_cannot_work(problem, settings, message):
    with pytest.raises(InputError, match=message):
        adaptive_dd.load_problem(tomllib.loads(load_problem(problem).source.text) | settings)
