import io
import json
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread
from matplotlib.text import Text

from adaptive_dd import InputError
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.regions import Box
from adaptive_dd.plots.fields import solution_slices
from adaptive_dd.plots.geometry import draw_domain
from adaptive_dd.plots.history import draw_bounds_against_error, draw_history
from adaptive_dd.plots.observations import draw_observations
from adaptive_dd.plots.panels import draw_slices
from adaptive_dd.plots.slices import Slice
from adaptive_dd.plots.thumbnails import thumbnail
from adaptive_dd.plots.views import views_of
from adaptive_dd.readers.grids import read_npz, write_npz
from tests.examples import STRIP, problem_of
from tests.tiled import tiled


def domain_of(box):
    names = tuple(box)
    time = names.index("t") if "t" in box else None
    return Domain(names, Box(*zip(*box.values(), strict=True)), time)


def tiles(*counts, grading=1.0):
    """Stand in for a partition into a grid, which `grading` crowds toward the lower corner."""

    def label(points):
        index = (((points + 1) / 2) ** grading * counts).astype(int)
        return np.ravel_multi_index(tuple(index.T), counts, mode="clip")

    return SimpleNamespace(count=int(np.prod(counts)), label=label)


def fields(points):
    return {"T": 1200 + 0.1 * np.sin(3 * points.sum(axis=1)), "u": -1e-7 * points[:, -1] ** 2}


def legible_texts(figure):
    """Return the texts that are drawn, having checked that none overlaps another or is cut off."""
    FigureCanvasAgg(figure)
    boxes, draw = {}, Text.draw

    def recording(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = Text.get_window_extent(text, renderer).padded(-0.5)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", recording)
        figure.canvas.draw()
    for text, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (first, one), (second, other) in combinations(boxes.items(), 2):
        assert not one.overlaps(other), (first, second)
    return [text.get_text() for text in boxes]


@pytest.mark.parametrize(
    ("box", "partition"),
    [
        ({"x": [1000, 1000.01]}, tiles(2000)),
        ({"x": [0, 2.2], "y": [0, 0.1]}, tiles(1, 1)),
        ({"x": [-1e-5, 1e-5], "t": [0, 86400]}, tiles(50, 40)),
        ({"x": [0, 1], "y": [0, 300], "t": [0, 1]}, tiles(2, 2, 2)),
        ({"x": [0, 0.08], "y": [-0.004, 0.004], "z": [0, 0.05]}, tiles(13, 12, 13)),
        ({name: [0, 1] for name in "xyzabc"}, tiles(2, 2, 2, 2, 2, 2)),
    ],
    ids=["line", "strip", "wave", "film", "part", "six"],
)
def test_no_text_overlaps_and_lengths_are_to_scale(box, partition):
    views = views_of(domain_of(box), partition, fields, size=60)
    figure = draw_slices(views)
    texts = legible_texts(figure)
    for view, axes in zip(views, figure.axes, strict=False):
        if len(view.names) == 2 and "t" not in view.names:
            across, up = np.diff(axes.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
            assert (across == pytest.approx(up)) != any("to scale" in text for text in texts)


@pytest.mark.parametrize("counts", [(12,), (6, 4)])
def test_every_one_of_a_few_subdomains_has_its_number_however_thin(counts):
    box = dict(zip("xt", [[0.5, 0.6]] * len(counts), strict=False))
    partition = tiles(*counts, grading=0.4)
    (view,) = views_of(
        domain_of(box), partition, fields, named=dict.fromkeys(range(partition.count))
    )
    assert all(partition.label(point[None]) == k for k, point in view.numbers.items())
    assert set(map(str, range(partition.count))) <= set(legible_texts(draw_slices([view])))


def test_cuts_are_drawn_where_they_are():
    (view,) = views_of(domain_of({"x": [0, 1], "t": [0, 1]}), tiles(4, 1), fields)
    np.testing.assert_allclose(view.cuts, [[[x, -1], [x, 1]] for x in (-0.5, 0, 0.5)], atol=2e-3)


def test_a_time_can_be_chosen():
    domain = domain_of({"x": [0, 1], "y": [0, 1], "t": [0, 8]})
    (view,) = views_of(domain, tiles(1, 1, 1), fields, time=6, size=20)
    assert (view.names, view.held) == (("x", "y"), "t = 6")
    np.testing.assert_allclose(view.layers["u"], -0.25e-7)
    with pytest.raises(InputError, match=r"t = 9 is outside \[0, 8\]"):
        views_of(domain, tiles(1, 1, 1), fields, time=9)


def test_a_slice_goes_through_a_spot_that_is_off_the_middle():
    def spot(points):
        return {"u": np.exp(-30 * np.sum((points - [0, 0, 0.66]) ** 2, axis=1))}

    views = views_of(domain_of({name: [0, 1] for name in "xyz"}), tiles(1, 1, 1), spot, size=41)
    assert min(view.layers["u"].max() for view in views) > 0.9


def test_a_stored_slice_of_either_format_makes_a_thumbnail():
    domain = domain_of({"x": [0, 1], "t": [0, 1]})
    (view,) = views_of(domain, tiles(2, 1), lambda x: {"residual": 2 + x[:, 0]}, size=20)
    arrays = read_npz(view.to_bytes())
    on_the_cut = np.column_stack([np.zeros(400), np.linspace(-1, 1, 400)])
    header = json.dumps(json.loads(arrays["header"].tobytes())[:4]).encode()
    first = write_npz(
        {"header": np.frombuffer(header, np.uint8), "logs": arrays["logs"], "cuts": on_the_cut}
    )
    for content in (view.to_bytes(), first):
        pixels = imread(io.BytesIO(thumbnail(Slice.from_bytes(content), "trial 1")))
        assert (pixels[..., 2] - pixels[..., 0] > 0.2).sum(axis=0).max() > 200  # A cyan line.


def test_the_domain_is_drawn_with_every_condition_named():
    conditions = ["u = 0 on bore", "u_n = 1 on bore", "u = 1 at x = 0"]
    bore = {"bore": {"center": [1, 0.5, 0.5], "radius": 0.3, "hole": True}}
    box = {"x": [0, 2], "y": [0, 1], "z": [0, 1]}
    texts = legible_texts(draw_domain(problem_of(conditions=conditions, domain=box, shapes=bore)))
    assert texts[-2:] == ["u = 0 on bore;  u_n = 1 on bore", "u = 1 at x = 0"]


def test_among_thousands_the_named_subdomains_are_found_and_the_cuts_hide_nothing():
    partition, places = tiles(70, 60, 2), {0: [-0.99, -0.99, -0.5], 4261: [0.01, 0.01, 0.5]}
    named = {k: np.array(place) for k, place in places.items()}
    domain, held = domain_of({name: [0, 1] for name in "xyz"}), {2: 0.5}
    (view,) = views_of(
        domain, partition, lambda x: {"residual": 2 + x[:, 0]}, None, 96, 1, held, named
    )
    stored = Slice.from_bytes(view.to_bytes())
    assert partition.label(np.r_[stored.numbers[4261], 0.5][None]) == 4261
    figure = draw_slices([stored])
    assert {"(0)", "4261"} <= set(legible_texts(figure))
    assert max(len(line.get_xdata()) for line in figure.axes[0].lines) == 2  # Only pointers.


@pytest.mark.parametrize(("error", "share"), [(0, 0), (1e-17, 0), (1e-6, 1)])
def test_rounding_has_the_best_colour(error, share):
    (view,) = views_of(
        domain_of(STRIP), tiles(1, 1), lambda x: {"residual": error + 0 * x[:, 0]}, size=9
    )
    (image,) = draw_slices([replace(view, floors={"residual": 1e-14})]).axes[0].images
    assert image.norm(image.get_array()[0, 0], clip=True) == pytest.approx(share)


def test_an_outputs_expression_is_mapped_with_a_mark_at_its_maximum():
    outputs = {"top": "2*maximum(u_x^2*x*(1 - x))", "flux": "integral(u_n, x = 1)"}
    problem = problem_of(
        "u_xx = 2", ["u = 0 at x = 0", "u = 1 at x = 1"], {"x": [0, 1]}, outputs=outputs
    )
    solution = Corrected(tiled(problem, {"x": 1}, formula=lambda x: x**2))
    (view,), (flux,) = (solution_slices(solution, name) for name in outputs)
    (values,), (fluxes,) = view.layers.values(), flux.layers.values()
    assert (values.max(), view.mark[0]) == pytest.approx((27 / 64, 0.5), abs=1e-3)  # At x = 3/4.
    assert (np.isnan(fluxes[0]), fluxes[-1]) == (True, pytest.approx(2))


def test_pictures_of_a_study_are_legible_and_ring_the_winner():
    common = {"origin": "user", "fits": True, "log10_theorem_bound": 9}
    trials = [common | {"number": k, "sharp_bound": 0.1**k} for k in range(3)]
    history = draw_history(trials, winner=1)
    assert "the winner" in legible_texts(history)
    assert history.axes[0].collections[-1].get_offsets().tolist() == [[1, 0.1]]
    keys = ("error", "sharp_bound", "error_estimate", "log10_theorem_bound")
    legible_texts(draw_bounds_against_error([dict.fromkeys(keys, e) for e in (2e-3, 3e-3, 7e-3)]))


@pytest.mark.parametrize("sensors", [2, 30])
def test_the_misfit_of_observations_is_shown_in_units_of_their_noise(tmp_path, sensors):
    rows = [f"{x},{t},{7 + t}" for x in np.linspace(0.25, 0.75, sensors) for t in (0.5, 1)]
    (tmp_path / "o.csv").write_text("\n".join(["x,t,u", *rows]))
    observations = {"file": str(tmp_path / "o.csv"), "noise": 0.25}
    problem = problem_of("u_t = u_xx", "u = 0 on boundary", STRIP, observations=observations)
    figure = draw_observations(problem, lambda points: np.full((len(points), 1), 7.0))
    assert ("x = 0.75" in legible_texts(figure)) == (sensors == 2)
    assert figure.axes[1].collections[0].get_offsets().tolist() == [[0.5, 2], [1, 4]] * sensors
