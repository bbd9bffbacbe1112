"""The same training in plain torch, for a GPU: many runs as one batch.

Small subnets leave a GPU idle, so all blocks of points of all runs that share a tape go through
their subnets in one batched product for each layer. The points are drawn as for the kernel, so both
take the same steps, but for rounding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from adaptive_dd.arrays import Array
from adaptive_dd.networks.kernels.in_torch import activated
from adaptive_dd.networks.kernels.lanes import LANES
from adaptive_dd.recipes import kernel
from adaptive_dd.recipes import tape as op
from adaptive_dd.recipes.packing import Packed

if TYPE_CHECKING:
    from adaptive_dd.recipes.training import Round, Training

_OPERATIONS: dict[int, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    op.ADD: lambda a, b, c: a + b,
    op.MULTIPLY: lambda a, b, c: a * b,
    op.INVERT: lambda a, b, c: 1 / a,
    op.POWER: lambda a, b, c: a**b,
    op.WHERE: lambda a, b, c: torch.where(a != 0, b, c),
    op.EXP: lambda a, b, c: a.exp(),
    op.LOG: lambda a, b, c: a.log(),
    op.SIN: lambda a, b, c: a.sin(),
    op.COS: lambda a, b, c: a.cos(),
    op.TANH: lambda a, b, c: a.tanh(),
    op.ABS: lambda a, b, c: a.abs(),
    op.STEP: lambda a, b, c: (a > 0).to(a.dtype),
}


@dataclass(frozen=True)
class _Member:
    """Place `p` of a run's loss. The run's subnets start at row `first` of all the weights."""

    loss: Packed
    p: int
    first: int

    @property
    def place(self) -> Array:
        return self.loss.tables.places[self.p]

    @property
    def key(self) -> tuple[object, ...]:
        sides = self.loss.tables.reads[self.p, : self.place[kernel.READS], 1]
        return self.loss.tapes[self.p], self.place[kernel.BLENDS], *sides

    @property
    def slots(self) -> Array:
        """Its slots in blocks (blocks, LANES). The last block is filled up with the last slot."""
        count = self.place[kernel.COUNT]
        own = np.minimum(np.arange(-(-count // LANES) * LANES), count - 1)
        return self.place[kernel.FIRST_SLOT] + own.reshape(-1, LANES)


class _Batch:
    """The places of all runs that have the same tape, as blocks of points."""

    def __init__(self, members: Sequence[_Member], device: str) -> None:
        self._members, self._device = members, device
        first = members[0]
        self._tape, self._tables, self._p = first.loss.tapes[first.p], first.loss.tables, first.p
        self._sides = list(first.key[2:])
        reads, blocks = len(self._sides), [len(member.slots) for member in members]
        self._starts = np.cumsum([0, *blocks])

        def by_block(rows: Callable[[_Member], Array]) -> Tensor:
            return self._tensor(np.repeat([rows(member) for member in members], blocks, axis=0))

        channels, terms = len(self._tape.channels), len(first.loss.pools[first.p].place.terms)
        self._subnets = by_block(lambda m: m.first + m.loss.tables.reads[m.p, :reads, 0])
        self._seeds = by_block(lambda m: m.loss.tables.seeds[m.p, :reads, :channels])
        self._weights = by_block(
            lambda m: m.loss.tables.term_weights[m.p, :terms] / m.place[kernel.COUNT]
        )

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._device)

    def load(self, draws: dict[Packed, Array]) -> None:
        """Send the cells of the drawn points of some steps to the device, all at once."""
        cells, emphasis, self._rows = [], [], []
        for member in self._members:
            t, place = member.loss.tables, member.place
            rows = draws[member.loss][:, member.slots].astype(int)
            pool = t.pool[place[kernel.FIRST_CELL] :][: place[kernel.ROWS] * place[kernel.WIDTH]]
            cells.append(pool.reshape(place[kernel.ROWS], -1)[rows])
            is_real = np.arange(rows[0].size).reshape(rows[0].shape) < place[kernel.COUNT]
            emphasis.append(t.emphasis[place[kernel.FIRST_ROW] + rows] * is_real)
            self._rows.append(place[kernel.FIRST_ROW] + rows)
        self._cells, self._emphasis = (self._tensor(np.hstack(x)) for x in (cells, emphasis))
        self._squares: list[Tensor] = []

    def _jets(self, weights: Tensor, cells: Tensor) -> list[Tensor]:
        """Return each side's jets, shape (fields * channels, blocks, LANES)."""
        t, channels = self._tables, self._tape.channels
        d, blends = int(t.sizes[0]), t.places[self._p, kernel.BLENDS]
        own = cells[..., len(self._tape.columns) :].unflatten(-1, (len(self._sides), -1))
        own = own.transpose(1, 2).to(weights.dtype)
        seeds = self._seeds.permute(2, 0, 1, 3)[1:, :, :, None].expand(-1, -1, -1, LANES, -1)
        z, flat, at = (
            torch.cat([own[None, ..., :d], seeds.to(own.dtype)]),
            weights[self._subnets],
            0,
        )
        for inputs, outputs in pairwise(t.sizes.tolist()):
            h = activated(z, channels, "sine" if t.sine else "tanh") if at else z
            matrix = flat[..., at : at + inputs * outputs].unflatten(-1, (outputs, inputs))
            at += (inputs + 1) * outputs
            z = torch.einsum("cbrni,broi->cbrno", h, matrix)
            z = torch.cat([z[:1] + flat[..., None, at - outputs : at], z[1:]])
        if blends:
            parts = [z.new_zeros(())] * len(channels)
            for lower, upper, rest, count in channels.leibniz.tolist():
                parts[upper] = parts[upper] + count * own[..., d + rest, None] * z[lower]
            z = torch.stack(parts)
        z, sides = z.permute(2, 4, 0, 1, 3).flatten(1, 2), np.array(self._sides)
        return [z[np.flatnonzero(sides == side)].sum(dim=0) for side in np.unique(sides)]

    def pulled(self, weights: Tensor, step: int) -> Tensor:
        """Return a number that has the gradient of the loss: the jets times their cotangents."""
        cells, emphasis = self._cells[step], self._emphasis[step]
        jets, registers = self._jets(weights, cells), list[Tensor]()
        offsets, factors = self._tables.offsets[self._p], self._tables.factors[self._p]
        squares, total = [], weights.new_zeros(())
        for instruction, a, b, c in self._tape.code.tolist():
            if instruction == op.NUMBER:
                value = cells.new_full((), self._tape.numbers[a])
            elif instruction == op.COLUMN:
                value = cells[..., a]
            elif instruction == op.JET:
                value = offsets[b] + factors[b] * jets[a][b].detach().to(cells.dtype)
            elif instruction == op.SQUARE:
                value = self._weights[:, b, None] * registers[a]
                squares.append(value * registers[a])
                pull = 2 * value * emphasis
            elif instruction == op.SLOPE:
                value = pull * registers[a] * factors[c]
                total = total + (value.to(weights.dtype) * jets[b][c]).sum()
            else:
                value = _OPERATIONS[instruction](registers[a], registers[b], registers[c])
            registers.append(value)
        self._squares.append(torch.stack(squares))
        return total

    def report(self) -> None:
        """Bring the losses and the points' squares back, as the kernel leaves them."""
        squares, emphasis = (
            torch.stack(self._squares).cpu().numpy(),
            self._emphasis[-1].cpu().numpy(),
        )
        for member, rows, ends in zip(
            self._members, self._rows, pairwise(self._starts), strict=True
        ):
            own, scratch = squares[:, :, slice(*ends)], member.loss.scratch
            scratch.squares[rows] = own.sum(axis=1)
            losses = (own[-1] * emphasis[slice(*ends)]).sum(axis=(1, 2))
            scratch.losses[member.p, : len(losses)] = losses


def _batches(losses: Sequence[Packed], firsts: Sequence[int], device: str) -> list[_Batch]:
    groups: dict[tuple[object, ...], list[_Member]] = {}
    for loss, first in zip(losses, firsts, strict=True):
        for member in (_Member(loss, p, first) for p in range(len(loss.pools))):
            groups.setdefault(member.key, []).append(member)
    return [_Batch(members, device) for members in groups.values()]


def _gradient_of(batches: Sequence[_Batch], weights: Tensor, step: int) -> Tensor:
    weights = weights.detach().requires_grad_()
    pulled = torch.stack([batch.pulled(weights, step) for batch in batches]).sum()
    return torch.autograd.grad(pulled, weights)[0]


def gradient(loss: Packed, weights: Array) -> tuple[float, Array]:
    """Return what `Packed.gradient` does."""
    device = loss.problem.training.device
    loss.refresh(weights)
    for batch in (batches := _batches([loss], [0], device)):
        batch.load({loss: loss.tables.drawn[None]})
    slopes = _gradient_of(batches, torch.as_tensor(weights, device=device), 0)
    for batch in batches:
        batch.report()
    return float(loss.scratch.losses.sum()), slopes.cpu().numpy()


def _steps(
    trainings: Sequence["Training"], rounds: Sequence["Round"], steps: range, device: str
) -> None:
    """Take these steps of each run's round."""
    counts = [len(training.weights) for training in trainings]
    firsts, draws = np.cumsum([0, *counts]).tolist(), {}
    for training, (loss, drawn, _, _) in zip(trainings, rounds, strict=True):
        rows = drawn[steps] if len(drawn) else loss.tables.drawn[None]
        draws[loss] = np.broadcast_to(rows, (len(steps), rows.shape[1]))
        loss.tables.drawn[:] = rows[0]
        loss.refresh(training.weights)
    for batch in (batches := _batches(list(draws), firsts[:-1], device)):
        batch.load(draws)

    def by_subnet(rows: Sequence[object]) -> Tensor:
        return torch.as_tensor(np.repeat(np.array(rows, float), counts, axis=0), device=device)

    weights = torch.as_tensor(np.vstack([each.weights for each in trainings]), device=device)
    moments = torch.as_tensor(np.hstack([each.moments for each in trainings]), device=device)
    free = torch.as_tensor(np.concatenate([r.loss.tables.free for r in rounds]), device=device)
    rates, taken = by_subnet([r.rates[steps] for r in rounds]), by_subnet([r.taken for r in rounds])
    betas = by_subnet([each.run.recipe.betas for each in trainings]).T[..., None]
    for k, step in enumerate(steps):
        slopes = (_gradient_of(batches, weights, k) * free[:, None]).to(moments.dtype)
        moments = betas * moments + (1 - betas) * torch.stack([slopes, slopes**2])
        mean, square = moments / (1 - betas ** (taken[:, None] + step + 1))
        change = (rates[:, k] * free)[:, None] * mean / (square.sqrt() + kernel.ADAM_EPSILON)
        weights = (weights - change).to(weights.dtype)
    for batch in batches:
        batch.report()
    for training, ends in zip(trainings, pairwise(firsts), strict=True):
        training.weights[:] = weights[slice(*ends)].cpu().numpy()
        training.moments[:] = moments[:, slice(*ends)].cpu().numpy()


def descend_together(trainings: Sequence["Training"], device: str) -> None:
    """Train runs of one problem with Adam, round by round. Rounds of one length share a batch."""
    going = {training: training.rounds() for training in trainings}
    while rounds := {t: r for t, each in going.items() if (r := next(each, None)) is not None}:
        for length in {len(each.rates) for each in rounds.values()}:
            own = {t: r for t, r in rounds.items() if len(r.rates) == length}
            stride = 1 if any(r.loss.is_live for r in own.values()) else length
            for start in range(0, length, stride):
                _steps(list(own), list(own.values()), range(start, start + stride), device)
