"""Everything that training needs to go on, and its form as plain arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.loss.tally import Tally
from adaptive_dd.networks.shallow import Features, ShallowSubnets
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.frame import Frame
from adaptive_dd.problem.scaling.scales import Scales
from adaptive_dd.readers.grids import read_npz, write_npz

FORMAT = 3
_PROGRESS = ("seed", "draws", "iteration", "widened_at", "history", "tallies", "recipe")
_PROGRESS_ON_TILES = ("mean_residual", "converged", "eigenvalues")


class Eigenvalue(NamedTuple):
    """Its real and imaginary parts, and how far its search and its repeats leave it open."""

    value: float
    imaginary: float
    doubt: float


@dataclass(frozen=True)
class Checkpoint:
    """The random state is `seed` and the number of `draws` of points made so far.

    `history` holds, for the end of some draws, the iteration and each term's loss.
    `tallies` describe the points on which each subnet last trained, and `recipe` is the JSON of
    the one that they followed, if any.

    Shallow subnets also have the root mean square of their scaled residuals on their tiles, and
    whether Newton's method converged in every window. Modes have their `eigenvalues`.
    """

    subnets: Sequence[Subnet]
    scales: Scales
    seed: int
    optimizer: dict[str, Array] = field(default_factory=dict)
    draws: int = 0
    iteration: int = 0
    widened_at: int = 0
    history: tuple[tuple[int, dict[str, float]], ...] = ()
    tallies: tuple[Tally, ...] = ()
    mean_residual: float = 0.0
    converged: bool = True
    recipe: dict[str, Any] | None = None
    eigenvalues: tuple[Eigenvalue, ...] = ()

    def to_bytes(self) -> bytes:
        """Return the content of `weights.npz`."""
        progress = {name: getattr(self, name) for name in (*_PROGRESS, *_PROGRESS_ON_TILES)}
        progress |= {"subnets": len(self.subnets), "activation": self.subnets[0].activation}
        arrays = {
            "format": np.array(FORMAT),
            "offsets": self.scales.offsets,
            "sizes": self.scales.sizes,
            "progress": np.frombuffer(json.dumps(progress).encode(), np.uint8),
            **{f"optimizer_{name}": array for name, array in self.optimizer.items()},
        }
        if isinstance(self.subnets, ShallowSubnets):
            return write_npz(arrays | _shallow_arrays(self.subnets))
        for k, subnet in enumerate(self.subnets):
            arrays[f"frame_{k}"], arrays[f"sizes_{k}"] = subnet.frame.affine, np.array(subnet.sizes)
            arrays[f"weights_{k}"] = subnet.weights
        return write_npz(arrays)

    @classmethod
    def from_bytes(cls, content: bytes, scales: Scales, keep_scales: bool = False) -> "Checkpoint":
        """Read weights for a problem with these `scales`, which may differ from those stored.

        With `keep_scales`, the stored offsets and sizes stay, and the weights with them.
        """
        arrays = read_npz(content)
        try:
            if arrays["format"] > FORMAT:
                raise InputError(
                    f"it has format {arrays['format']}; upgrade adaptive-dd to read it"
                )
            progress = _upgraded(json.loads(arrays["progress"].tobytes()))
            activation = progress.pop("activation")
            count = progress.pop("subnets")
            if keep_scales:
                scales = replace(scales, offsets=arrays["offsets"], sizes=arrays["sizes"])
            subnets = (
                _shallow(arrays, scales)
                if "last_layers" in arrays
                else tuple(_subnet(arrays, k, activation, scales) for k in range(count))
            )
            history = tuple((step, losses) for step, losses in progress.pop("history"))
            tallies = tuple(Tally(*row) for row in progress.pop("tallies"))
            progress["eigenvalues"] = tuple(
                Eigenvalue(*row) for row in progress.get("eigenvalues", ())
            )
            prefix = "optimizer_"
            state = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
            return cls(
                subnets, scales, optimizer=state, history=history, tallies=tallies, **progress
            )
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, IndexError) as error:
            raise InputError(f"it does not hold weights from adaptive-dd ({error})") from None


def _upgraded(progress: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 also hold figures for the scheduler, and call the residual otherwise."""
    known = (*_PROGRESS, *_PROGRESS_ON_TILES, "subnets", "activation")
    progress = {"mean_residual": progress.get("leftover", 0.0)} | progress
    return {name: value for name, value in progress.items() if name in known}


def _shallow_arrays(subnets: ShallowSubnets) -> dict[str, Array]:
    return {
        "frequencies": subnets.features.frequencies,
        "phases": subnets.features.phases,
        "lower": subnets.lower,
        "upper": subnets.upper,
        "last_layers": subnets.weights,
    } | ({} if subnets.turns is None else {"turns": subnets.turns})


def _shallow(arrays: dict[str, Array], scales: Scales) -> ShallowSubnets:
    features, last = Features(arrays["frequencies"], arrays["phases"]), arrays["last_layers"]
    boxes = (len(last), len(scales.half))
    shapes = (arrays["lower"].shape, arrays["upper"].shape, features.frequencies.shape, last.shape)
    if shapes != (
        boxes,
        boxes,
        (features.width, boxes[1]),
        (len(last), len(scales.sizes), features.width),
    ):
        raise ValueError("they are for another number of coordinates or fields")
    if (turns := arrays.get("turns")) is not None:
        turns = turns.reshape(*boxes, boxes[1])
    last = last * (arrays["sizes"] / scales.sizes)[:, None]
    last[:, :, 0] += (arrays["offsets"] - scales.offsets) / scales.sizes  # The constant feature.
    return ShallowSubnets(features, arrays["lower"], arrays["upper"], last, turns)


def _subnet(arrays: dict[str, Array], k: int, activation: str, scales: Scales) -> Subnet:
    affine, sizes = arrays[f"frame_{k}"], tuple(map(int, arrays[f"sizes_{k}"]))
    frame = Frame(affine[:, :-1].astype(float), affine[:, -1].astype(float))
    subnet = Subnet(sizes, activation, frame, arrays[f"weights_{k}"].astype(float))
    # The kernel checks no bounds, so shapes are checked here.
    stored = sum(matrix.size + bias.size for matrix, bias in subnet.layers)
    if affine.shape != (sizes[0], sizes[0] + 1) or min(sizes) < 1 or stored != len(subnet.weights):
        raise ValueError(f"subnet {k} has the wrong shape")
    if len(subnet.layers[-1][1]) != sizes[-1] or subnet.weights.ndim != 1:
        raise ValueError(f"subnet {k} is cut short")
    if (sizes[0], sizes[-1]) != (len(scales.half), len(scales.sizes)):
        raise ValueError("they are for another number of coordinates or fields")
    matrix, bias = subnet.layers[-1]
    matrix *= (arrays["sizes"] / scales.sizes)[:, None]
    bias *= arrays["sizes"] / scales.sizes
    bias += (arrays["offsets"] - scales.offsets) / scales.sizes
    return subnet
