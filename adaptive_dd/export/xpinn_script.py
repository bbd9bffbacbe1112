"""A short script that trains the partition from scratch by its recipe, in plain torch.

It holds the problem, the cuts and the recipe. No trained weights and no solution are in it.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.export.code import CodePrinter, filled, literal
from adaptive_dd.export.names import comments_on, function_name, identifier
from adaptive_dd.export.patch_code import Patch, patches_of
from adaptive_dd.export.position_code import PositionCode
from adaptive_dd.export.provenance import as_comment
from adaptive_dd.export.table_code import table_call
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import Jet, as_jet, jets_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.terms import Term
from adaptive_dd.networks.subnet import BIAS_SPREAD, LAST_GAIN
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.layout import Layout
from adaptive_dd.readers.grids import write_npz
from adaptive_dd.recipes.drafting import plain_recipe
from adaptive_dd.recipes.kernel import ADAM_EPSILON
from adaptive_dd.recipes.places import Place, pool_of
from adaptive_dd.recipes.recipe import (
    Recipe,
    recipe_from_json,
    windows_of,
)
from adaptive_dd.recipes.sampling import POOL_TIMES, STEPS_PER_ROUND
from adaptive_dd.recipes.size import epochs_of, sizes_of
from adaptive_dd.recipes.training import LBFGS_HISTORY, LBFGS_STEPS_PER_DRAW

MODEL_FILE = "trained_xpinn.pt"
_TAKEN = "torch np math points fields grad step where table exp1 dict within _".split()
_SINGULAR_NOTE = (
    "# The fields here are the regular parts: `singular_part` holds the point sources.\n"
)
_WHOLE_FIELDS = """\
        columns = [column + part for column, part in zip(fields.T, singular_part(points))]
        absent = torch.as_tensor(~exists(where), device=points.device)
        return torch.stack(columns, dim=1).masked_fill(absent, math.nan)"""


def _unpacking(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) > 1 else f"({names[0]},)"


class _Script:
    """Writes the functions of the problem in the user's names, and collects what must be stored."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._problem = layout, layout.problem
        self._printer, self._names = CodePrinter("torch", self._named), dict[object, str]()
        self._read: dict[str, sp.Expr] = {}
        self._sampled: dict[str, dict[str, sp.Expr]] = {}
        self.arrays: dict[str, Array] = {}
        self.coordinates = [self._name(k, name) for k, name in enumerate(self._problem.coordinates)]
        self.normals = [self._name(f"n_{name}", f"n_{name}") for name in self.coordinates]

    def _name(self, key: object, wanted: str) -> str:
        if key not in self._names:
            taken = [*_TAKEN, *self._names.values(), *(f"other_{n}" for n in self._names.values())]
            self._names[key] = identifier(wanted.replace("other_", "other"), taken)
        return self._names[key]

    def _jet_name(self, jet: Jet) -> str:
        steps = "".join(n * count for n, count in zip(self.coordinates, jet.orders, strict=True))
        wanted = self._problem.fields[jet.field] + f"_{steps}" * bool(steps)
        return self._name((jet.field, jet.orders), wanted)

    def _named(self, node: sp.Expr) -> str:
        if isinstance(node, Lookup):
            if jets_in(node):
                return table_call(self._problem, node, self._printer, self.arrays, "xpinn")
            name = self._name(node, node.supplied.name)
        elif jet := as_jet(node):
            name = "other_" * jet.side + self._jet_name(jet)
        else:
            kind, side, axis = node.name.split("_")
            own = (self.normals if kind == "n" else self.coordinates)[int(axis)]
            name = "other_" * (int(side) and kind != "n") + own
        self._read[name] = node
        return name

    def function(self, terms: Sequence[Term]) -> str:
        self._read, name = {}, function_name(terms[0])
        lines = "".join(
            f"        {self._printer.code(term.form.expression)},  # {comment}\n"
            for term, comment in zip(terms, comments_on(self._problem, terms), strict=True)
        )
        self._sampled[name] = {
            n: node for n, node in self._read.items() if isinstance(node, Lookup)
        }
        arguments = sorted(
            self._read, key=lambda each: (each.startswith("other_"), len(each), each)
        )
        return f"def {name}({', '.join(arguments)}, **_):\n    return [\n{lines}    ]\n\n"

    def derivatives(self, places: Sequence[Place]) -> str:
        """Return a body that takes each gradient once, and names what the residuals read."""
        jets = {Jet(j.field, j.orders) for p in places for term in p.terms for j in term.form.jets}
        zero, axes = (0,) * self._problem.dimension, range(self._problem.dimension)
        values = [Jet(field, zero) for field in range(len(self._problem.fields))]
        known, lines = set(values), [f"{_unpacking(self.coordinates)} = points.detach().unbind(1)"]
        lines.append(f"{_unpacking([*map(self._jet_name, values)])} = fields.unbind(1)")

        def define(jet: Jet) -> None:
            if jet not in known:
                lower = [jet.along(axis, -1) for axis in axes if jet.orders[axis]]
                define(source := next((each for each in lower if each in known), lower[0]))
                known.update(raised := [source.along(axis) for axis in axes])
                names = _unpacking([*map(self._jet_name, raised)])
                lines.append(f"{names} = grad({self._jet_name(source)}, points)")

        for jet in (wanted := sorted(jets, key=lambda jet: (jet.order, jet))):
            define(jet)
        names = [*self.coordinates, *map(self._jet_name, wanted)]
        lines.append(f"return dict({', '.join(f'{name}={name}' for name in names)})")
        return "\n".join(f"    {line}" for line in lines)

    def _stored(self, place: Place, times: int) -> Patch:
        domain, name = self._problem.domain, f"pool_{len(self.arrays)}"
        sites = pool_of(self._layout, place, times, np.random.default_rng(0)).sites
        sides, sampled = (
            list(domain.to_user(sites.points)),
            self._sampled[function_name(place.terms[0])],
        )
        normals = np.zeros_like(sides[0]) if sites.normals is None else sites.normals
        data = [compiled(node).at(sides, sites.normals).values() for node in sampled.values()]
        self.arrays[name] = np.column_stack([domain.to_user(sites.read_at[0]), normals, *data])
        shift = place.pieces[0].offsets[-1] * domain.half if place.pieces else np.zeros(1)
        given = {"name": name, "columns": list(sampled)} | ({"shift": shift} if shift.any() else {})
        return Patch(1, "drawn", given)

    def line(self, place: Place, times: int) -> str:
        """Return a place's line of the loss."""
        name = function_name(place.terms[0])
        patches = None if self._sampled[name] else patches_of(self._layout, place)
        shown = []
        for share, function, given in patches or [self._stored(place, times)]:
            arguments = (f"{k}={literal(x, 15 if place.pieces else 12)}" for k, x in given.items())
            shown.append(f"({share:.3g}, {function}, dict({', '.join(arguments)}))")
        head = f"{name}, {list(place.owners)}, {place.count}, {literal(place.weights, 4)}"
        return f"    ({head},\n     [" + ",\n      ".join(shown) + "]),\n"

    @property
    def definitions(self) -> Iterator[str]:
        yield self._printer.definitions
        if any(name.endswith("/knots") for name in self.arrays):
            yield "def stored(name):\n    return torch.as_tensor(DATA[name])\n\n\n" + filled(
                "table"
            )
        if self.arrays:
            yield "import base64, io  # fmt: skip\n\n"
            content = b64encode(write_npz(self.arrays)).decode()
            yield f'DATA = dict(np.load(io.BytesIO(base64.b64decode("{content}"))))\n\n'


def _frame_lines(layout: Layout, frames: Sequence[Frame], digits: int = 15) -> str:
    domain = layout.domain
    centers = (
        domain.to_user(frame.to_unit(np.zeros(domain.dimension)).round(8)) for frame in frames
    )
    return "".join(
        f"    ({literal(center, 12)}, {literal(frame.matrix / domain.half, digits)}),\n"
        for center, frame in zip(centers, frames, strict=True)
    )


def _optimizer_parts(fit: Fit, recipe: Recipe) -> dict[str, str]:
    schedule = recipe.schedule
    if fit.problem.training.optimizer == "lbfgs":
        optimize = filled("xpinn_lbfgs", history=LBFGS_HISTORY, round=LBFGS_STEPS_PER_DRAW)
        return {"optimize": optimize, "dtype": "float64", "settings": f"RATE = {schedule.rate:.4g}"}
    return {
        "optimize": filled("xpinn_adam", epsilon=ADAM_EPSILON, round=STEPS_PER_ROUND),
        "dtype": "float32",
        "settings": f"RATE, BETAS = {schedule.rate:.4g}, {literal(recipe.betas, 5)}\n"
        f"WARMUP, DECAY_FROM = {schedule.warmup}, {schedule.decay_from}"
        "  # The rate rises from zero, and later falls to zero.",
    }


def xpinn_source(fit: Fit, summary: Mapping[str, Any]) -> str:
    problem, layout = fit.problem, fit.layout
    given = fit.checkpoint.recipe
    recipe = recipe_from_json(layout, given) if given else plain_recipe(layout)
    script, positions = _Script(layout), PositionCode(problem)
    functions = {function_name(place.terms[0]): place.terms for place in recipe.places}
    residuals = "\n".join(map(script.function, functions.values()))
    loss = "".join(script.line(p, POOL_TIMES if recipe.redrawn else 1) for p in recipe.places)
    is_whole = not problem.singular and problem.laws.presence.all()
    whole = "" if is_whole else f"{positions.presence()}\n\n{positions.singular_part('torch')}\n\n"
    geometry = positions.readable(fit.partition, script.coordinates)
    if windows := windows_of(layout, recipe.overlap):
        geometry += (
            "\n\nSUPPORTS = [  # The subnets overlap. Each one's window spans [-1, 1]^d here.\n"
        )
        geometry += f"{_frame_lines(layout, windows.supports)}]\n"
    ways = [f"xpinn_{way}" for way in ("round", "drawn") if f", {way}" in loss]
    sampling = "".join(map(filled, ["xpinn_sampling", *ways]))
    return filled(
        "xpinn",
        provenance=as_comment(summary),
        dimension=problem.dimension,
        coordinates=ascii(problem.coordinates),
        fields=ascii(problem.fields),
        half=literal(problem.domain.half),
        note=_SINGULAR_NOTE * problem.singular,
        derivatives=script.derivatives(recipe.places),
        residuals=residuals,
        geometry=geometry,
        epochs=epochs_of(problem),
        redrawn=recipe.redrawn,
        focus=round(recipe.focus, 3),
        layers=list(sizes_of(problem)),
        offsets=literal(problem.scales.offsets),
        sizes=literal(problem.scales.sizes, 6),
        order=[list(stage) for stage in recipe.order],
        starts_from={k: start for k, start in enumerate(recipe.starts_from) if start is not None},
        frames=_frame_lines(layout, recipe.frames, 6),
        loss=loss,
        bias=BIAS_SPREAD,
        gain=LAST_GAIN,
        activation="sin" if problem.network.activation == "sine" else "tanh",
        seen_from=filled("xpinn_blended", power=windows.power)
        if windows
        else filled("xpinn_apart"),
        returned="        return fields" if is_whole else _WHOLE_FIELDS,
        pool_times=POOL_TIMES,
        sampling=sampling.replace("NORMALS", str(script.normals)),
        definitions=whole + "".join(script.definitions),
        model_file=MODEL_FILE,
        **_optimizer_parts(fit, recipe),
    )


def write_xpinn(folder: Path, solution: Corrected, summary: Mapping[str, Any]) -> None:
    (folder / "train_xpinn.py").write_text(xpinn_source(solution.fit, summary))
