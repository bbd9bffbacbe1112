"""The scripts that follow a recipe, against the trainer that found it."""

import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from adaptive_dd import load_problem
from adaptive_dd.export.formats import checked_formats, notes_on, writer_of
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.recipes.training import Run, Training
from tests.examples import STRIP, problem_of
from tests.recipes.small import recipe_for

HEAT = {"equations": "u_t = 0.3*u_xx", "domain": {"x": [-1, 1], "t": [0, 1]}}
HEAT |= {"conditions": ["u = cos(pi*x/2) at t = 0", "u = 0 at x = -1", "u = 0 at x = 1"]}
CASES = {
    "slanted and in order": lambda: (problem_of(**HEAT), ["t = 0.5", "x = 0.3*t"]),
    "overlap": lambda: (problem_of(**HEAT, network={"overlap": 0.5}), ["x = 0.1", "t = 0.5"]),
    "periodic": lambda: (load_problem("kdv"), ["x = 0.2"]),
    "an ellipse": lambda: (problem_of(), ["(x - 0.4)^2 + 2*(y - 0.5)^2 < 0.06"]),
    "a system with a hole": lambda: (load_problem("plate-with-hole"), []),
    "materials": lambda: (load_problem("two-layer-slab"), []),
    "a line with a table": lambda: (load_problem("furnace-wall"), []),
    "a point source": lambda: (load_problem("pumped-well"), []),
    "a mesh": lambda: (load_problem("insulated-wall"), []),
    "a volume": lambda: (
        problem_of(domain={name: [0, 1] for name in "xyz"}),
        ["x + y/3 = 0.5", "x^2 + y^2 + z^2 < 0.1"],
    ),
    "awkward names": lambda: (
        problem_of(
            "grad_t = grad_xx",
            ["grad = x at t = 0", "grad_x = 0 on boundary"],
            STRIP,
            fields=["grad"],
        ),
        ["x = 0.5"],
    ),
}


def written(folder, name, format, file, points=400):
    """Export untrained subnets, and return the kernel's loss for them on all of its pools."""
    layout, recipe = recipe_for(*CASES[name](), points=points, focus=0.0)
    training = Training(Run(layout, replace(recipe, order=(tuple(range(layout.count)),)), 1, 0))
    loss, draws, _, _ = next(training.rounds())
    losses = []
    for draws in training._draws(loss, 32):
        loss.tables.drawn[:] = draws
        losses.append(loss.gradient(training.weights)[0])
    fit = training.fit()
    writer_of(format)(folder, Corrected(fit), {})
    return fit, np.mean(losses), runpy.run_path(str(folder / file))


@pytest.mark.parametrize("name", CASES)
def test_the_script_has_the_trainers_networks_and_loss(name, tmp_path):
    fit, expected, script = written(tmp_path, name, "xpinn", "train_xpinn.py")
    torch.manual_seed(0)
    model, domain = script["XPINN"](), fit.problem.domain
    for theirs, ours in zip(model.subnets, fit.checkpoint.subnets, strict=True):
        torch.nn.utils.vector_to_parameters(torch.tensor(ours.weights).float(), theirs.parameters())
    points = domain.spread(6)
    found = model(torch.tensor(domain.to_user(points))).detach().numpy()
    np.testing.assert_allclose(
        (found - fit.values(points)) / fit.problem.scales.sizes, 0, atol=1e-4
    )
    terms = [script["Term"](*line) for line in script["LOSS"]]
    draws = ({term: term.draws(1)[0] for term in terms} for _ in range(6))
    losses = [
        script["total_loss"](model, range(fit.partition.count), terms, d).item() for d in draws
    ]
    assert np.mean(losses) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("optimizer", "epochs"), [("adam", 250), ("lbfgs", 80)])
def test_the_script_trains_from_scratch_with_torch_and_numpy_alone(optimizer, epochs, tmp_path):
    problem = with_settings(problem_of(**HEAT), "training", optimizer=optimizer, epochs=epochs)
    fit = Training(
        Run(*recipe_for(problem, ["t = 0.5"], learning_rate=0.04 if epochs > 99 else 1), 1, 0)
    )
    next(rounds := fit.rounds()), next(rounds)
    writer_of("xpinn")(tmp_path, Corrected(fit.fit()), {})
    script = runpy.run_path(str(tmp_path / "train_xpinn.py"))
    model = script["XPINN"]()
    if optimizer == "adam":
        barred = "import sys, runpy; sys.modules.update(adaptive_dd=None, scipy=None); "
        code = barred + "runpy.run_path('train_xpinn.py', run_name='__main__')"
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
        )
        assert "subnets [1], epoch 250: loss" in done.stdout, done.stderr
        model.load_state_dict(torch.load(tmp_path / "trained_xpinn.pt", weights_only=True))
    else:
        model = script["train"](seed=1)
    x, t = (points := torch.tensor([[0.0, 0.2], [0.5, 0.9]])).T
    exact = torch.exp(-0.3 * np.pi**2 / 4 * t) * torch.cos(np.pi * x / 2)
    np.testing.assert_allclose(model(points).detach()[:, 0], exact, atol=0.04)


def test_overlap_reaches_the_torch_module_and_the_numpy_file(tmp_path):
    fit, _, module = written(tmp_path, "overlap", "torch", "xpinn.py", 60)
    writer_of("python")(tmp_path, Corrected(fit), {})
    unit = fit.problem.domain.spread(6)
    points, expected = fit.problem.domain.to_user(unit), fit.values(unit)
    np.testing.assert_allclose(
        module["load"]()(torch.tensor(points)).detach(), expected, atol=1e-12
    )
    predict = runpy.run_path(str(tmp_path / "solution.py"))["predict"]
    np.testing.assert_allclose(predict(points), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["slanted and in order", "overlap"])
def test_deepxde_has_the_recipes_loss_and_names_that_keep_their_signs(name, tmp_path):
    _, expected, script = written(tmp_path, name, "deepxde", "train_deepxde.py")
    model = script["train"](iterations=0)
    assert sum(model.losshistory.loss_train[0]) == pytest.approx(expected, rel=0.1)
    assert {"condition_2_at_x_minus_1", "condition_3_at_x_1"} <= script["TERMS"].keys()


def test_deepxde_trains_stage_by_stage_from_scratch_and_saves_its_model(
    tmp_path, monkeypatch, capsys
):
    layout, recipe = recipe_for(problem_of(**HEAT), ["t = 0.5"], learning_rate=0.04)
    training = Training(Run(layout, recipe, 1, 0))
    list(training.rounds())
    writer_of("deepxde")(tmp_path, Corrected(training.fit()), {})
    monkeypatch.setattr(sys, "argv", ["train_deepxde.py", "--fresh", "--iterations", "250"])
    net = runpy.run_path(str(tmp_path / "train_deepxde.py"), run_name="__main__")["XPINN"](True)
    net.load_state_dict(torch.load(tmp_path / "trained_deepxde.pt", weights_only=True))
    assert capsys.readouterr().out.count("Training model") == 2
    assert net(torch.tensor([[0.0, 0.9]])).item() == pytest.approx(
        np.exp(-0.3 * np.pi**2 / 4 * 0.9), abs=0.06
    )


def test_without_a_recipe_the_format_is_refused_and_all_skips_it():
    with pytest.raises(ValueError, match="needs deep subnets and Adam or L-BFGS"):
        checked_formats(["xpinn"], load_problem("heat"))
    with_recipe, without = (checked_formats(["all"], load_problem(n)) for n in ("wave", "heat"))
    assert set(with_recipe) - set(without) == {"xpinn"}
    assert "xpinn" in notes_on(["all"], ["solution.py"])[0]
