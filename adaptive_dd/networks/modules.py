"""The user's own torch modules as subnets, and the subnets of ours that stand for them in a file.

A perceptron between two affine maps is copied exactly. Any other module is scored as it is, but a
file cannot hold its code, so it is stored as one wide layer of sines that is fitted to it.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from adaptive_dd.arrays import Array, rms, rows_by_label
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.deep import DeepSubnets
from adaptive_dd.networks.norms import LayerNorms
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.layout import Layout
from adaptive_dd.problem.model import Problem

_SAME = 1e-5
"""A copy this close is exact: a module may round to float32 on the way."""

_PROBES, _SINES, _POINTS_PER_SINE = 256, 400, 8


class _Reader:
    """Runs a copy of a module on the CPU, in float64 if it lets itself be."""

    def __init__(self, problem: Problem, module: nn.Module, points: Array) -> None:
        self._problem = problem
        self.module, self._dtype = deepcopy(module).cpu().eval().double(), torch.float64
        try:
            self.scaled(torch.tensor(points))
        except RuntimeError:  # It holds tensors that `double` does not reach.
            self.module, self._dtype = deepcopy(module).cpu().eval(), torch.float32
        self.linears = [each for each in self.module.modules() if isinstance(each, nn.Linear)]

    def scaled(self, unit: torch.Tensor) -> torch.Tensor:
        domain, scales = self._problem.domain, self._problem.scales
        points = torch.tensor(domain.center) + torch.tensor(domain.half) * unit
        fields, wanted = self.module(points.to(self._dtype)), (len(unit), len(scales.sizes))
        if not isinstance(fields, torch.Tensor) or fields.shape != wanted:
            found = (
                f"shape {tuple(fields.shape)}" if torch.is_tensor(fields) else type(fields).__name__
            )
            raise InputError(
                f"it maps points of shape {tuple(points.shape)} to {found}, and must give a tensor "
                f"of shape {wanted}: a column for each of {', '.join(self._problem.fields)}"
            )
        values = (fields.double() - torch.tensor(scales.offsets)) / torch.tensor(scales.sizes)
        return values

    def jets(self, points: Array, orders: Sequence[Orders]) -> Array:
        unit = torch.tensor(points, requires_grad=True)
        found = []
        for values in self.scaled(unit).unbind(1):
            known = {(0,) * points.shape[1]: values}
            found.append([_derivative(known, each, unit).detach().numpy() for each in orders])
        return np.array(found)


def _derivative(
    known: dict[Orders, torch.Tensor], orders: Orders, unit: torch.Tensor
) -> torch.Tensor:
    if orders not in known:
        steps = np.eye(len(orders), dtype=int)
        lower = orders - steps[np.flatnonzero(orders)[-1]]
        source, slopes = _derivative(known, tuple(lower.tolist()), unit), None
        if source.requires_grad:
            (slopes,) = torch.autograd.grad(
                source.sum(), unit, create_graph=True, allow_unused=True
            )
        columns = (torch.zeros_like(unit) if slopes is None else slopes).unbind(1)
        known |= {tuple((lower + step).tolist()): x for step, x in zip(steps, columns, strict=True)}
    return known[orders]


def _layer(linear: nn.Linear) -> tuple[Array, Array]:
    matrix = linear.weight.detach().double().numpy()
    has_bias = isinstance(linear.bias, torch.Tensor)
    return matrix, linear.bias.detach().double().numpy() if has_bias else np.zeros(len(matrix))


def _affine(inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """Return the matrix and the shift that map `inputs` most nearly to `outputs`."""
    solved = np.linalg.lstsq(np.column_stack([inputs, np.ones(len(inputs))]), outputs)[0]
    return solved[:-1].T, solved[-1]


def _copy_of(reader: _Reader, points: Array) -> Subnet | None:
    """Return the module as one of our subnets, if it is its Linear layers with tanh or sine."""
    layers = [_layer(each) for each in reader.linears]
    sizes = (points.shape[1], *(len(bias) for _, bias in layers))
    if len(layers) < 2 or [matrix.shape[::-1] for matrix, _ in layers] != list(pairwise(sizes)):
        return None
    seen: list[torch.Tensor] = []
    hook = reader.linears[0].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    with torch.no_grad():
        values = reader.scaled(torch.tensor(points)).numpy()
    hook.remove()
    if not seen or seen[0].shape != points.shape:
        return None
    frame = Frame(*_affine(points, seen[0].double().numpy()))
    for activation, function in (("tanh", np.tanh), ("sine", np.sin)):
        h = frame.to_own(points)
        for matrix, bias in layers[:-1]:
            h = function(h @ matrix.T + bias)
        outputs = h @ layers[-1][0].T + layers[-1][1]
        scale, shift = _affine(outputs, values)
        if (
            rms(outputs @ scale.T + shift - values) <= _SAME * max(rms(values), 1)
            and frame.is_regular
        ):
            whole = [*layers[:-1], (scale @ layers[-1][0], scale @ layers[-1][1] + shift)]
            weights = np.concatenate([part.ravel() for layer in whole for part in layer])
            return Subnet((*sizes[:-1], len(shift)), activation, frame, weights)
    return None


def _fitted_to(reader: _Reader, layout: Layout, k: int) -> tuple[Subnet, float]:
    """Return a layer of sines that is close to the module on subdomain k, and its distance."""
    rng, frame, d = np.random.default_rng(0), layout.frames[k], layout.domain.dimension
    points, fresh = (layout.scatter(k, _POINTS_PER_SINE * _SINES, rng) for _ in range(2))
    with torch.no_grad():
        values, checks = (reader.scaled(torch.tensor(each)).numpy() for each in (points, fresh))
    top = 1.5 * _SINES ** (1 / d)  # So many sines resolve about this wavenumber along every axis.
    matrix = rng.uniform(-1, 1, (_SINES, d)) * top * rng.random((_SINES, 1)) ** (1 / 2 / d)
    phases = rng.uniform(0, 2 * np.pi, _SINES)
    features, others = (np.sin(frame.to_own(each) @ matrix.T + phases) for each in (points, fresh))
    last = np.linalg.lstsq(features, values, rcond=1e-8)[0].T
    weights = np.concatenate([matrix.ravel(), phases, last.ravel(), np.zeros(len(last))])
    return Subnet((d, _SINES, len(last)), "sine", frame, weights), rms(others @ last.T - checks)


@dataclass(frozen=True, eq=False)
class ModuleSubnets(DeepSubnets):
    """Jets and norms are the modules' own. `each` holds their copies."""

    readers: Sequence[_Reader]
    uncovered: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return self.uncovered

    def norms_and_widths(self) -> list[tuple[tuple[LayerNorms, ...], int]]:
        """Read each module's Linear layers in order. If one has none, there are no norms."""
        layers = [[np.column_stack(_layer(each)) for each in r.linears] for r in self.readers]
        return [
            (tuple(map(LayerNorms.of, own)), max(max(len(w), w.shape[1] - 1) for w in own))
            for own in (layers if all(layers) else ())
        ]

    def jets(self, points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        jets = np.empty((self.each[0].sizes[-1], len(orders), len(points)))
        for k, rows in rows_by_label(owners):
            jets[..., rows] = self.readers[k].jets(points[rows], orders)
        return jets


def _checked(networks: object, count: int) -> list[nn.Module]:
    if isinstance(networks, nn.Sequential) or not isinstance(networks, Sequence | nn.ModuleList):
        found = f"a single {type(networks).__name__}" if networks is not None else "None"
    elif strays := [each for each in networks if not isinstance(each, nn.Module)]:
        found = f"a list that holds a {type(strays[0]).__name__}"
    elif len(networks) != count:
        found = f"a list of {len(networks)}"
    else:
        return list(networks)
    raise InputError(
        f"the networks must be a list with one torch.nn.Module for each of the {count} "
        f"subdomain(s), and are {found}"
    )


def subnets_from(layout: Layout, networks: object) -> ModuleSubnets:
    """Check the user's `networks`, which map points to fields in their own units."""
    readers, probes, rng = [], [], np.random.default_rng(0)
    for k, module in enumerate(_checked(networks, layout.count)):
        probes.append(points := layout.scatter(k, _PROBES, rng))
        try:
            readers.append(_Reader(layout.problem, module, points))
            is_finite = bool(readers[-1].scaled(torch.tensor(points)).isfinite().all())
        except InputError as error:
            raise InputError(f"network {k} has the wrong shape: {error}") from None
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"network {k} fails on points {points.shape}: {cause}") from None
        if not is_finite:
            raise InputError(f"network {k} gives values that are not finite")
    copies = [_copy_of(*each) for each in zip(readers, probes, strict=True)]
    if all(copies) and len({copy.activation for copy in copies if copy}) == 1:
        return ModuleSubnets([copy for copy in copies if copy], layout.problem.training, readers)
    fitted, distances = zip(*(_fitted_to(r, layout, k) for k, r in enumerate(readers)), strict=True)
    has_layers = all(reader.linears for reader in readers)
    note = (
        "the theorem does not cover these networks, which are not all Linear layers with tanh or "
        f"sine between them; it {'read those layers alone' if has_layers else 'gives no bound'}"
    )
    stored = (
        "the figures are those of your networks, but an export holds a copy that was fitted to "
        f"them, to {max(distances):.0e} of the fields' sizes"
    )
    return ModuleSubnets(fitted, layout.problem.training, readers, (note, stored))
