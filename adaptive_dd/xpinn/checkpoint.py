"""Everything that training needs to go on, and its form as plain arrays."""

import json
from dataclasses import dataclass, field

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.partition.frame import Frame
from adaptive_dd.problem.scaling import Scales
from adaptive_dd.readers.grids import read_npz, write_npz
from adaptive_dd.xpinn.loss.tally import Tally
from adaptive_dd.xpinn.network.subnet import Subnet

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    """The random state is `seed` and the number of `draws` of points made so far.

    `history` holds, for the end of some draws, the iteration and each term's loss.
    `tallies` describe the points on which each subnet last trained.
    """

    subnets: tuple[Subnet, ...]
    scales: Scales
    seed: int
    optimizer: dict[str, Array] = field(default_factory=dict)
    draws: int = 0
    iteration: int = 0
    widened_at: int = 0
    work: float = 0.0
    history: tuple[tuple[int, dict[str, float]], ...] = ()
    tallies: tuple[Tally, ...] = ()

    def to_bytes(self) -> bytes:
        """Return the content of `weights.npz`."""
        names = ("seed", "draws", "iteration", "widened_at", "work", "history", "tallies")
        progress = {name: getattr(self, name) for name in names}
        progress |= {"subnets": len(self.subnets), "activation": self.subnets[0].activation}
        arrays = {
            "format": np.array(FORMAT),
            "offsets": self.scales.offsets,
            "sizes": self.scales.sizes,
            "progress": np.frombuffer(json.dumps(progress).encode(), np.uint8),
            **{f"optimizer_{name}": array for name, array in self.optimizer.items()},
        }
        for k, subnet in enumerate(self.subnets):
            arrays[f"frame_{k}"], arrays[f"sizes_{k}"] = subnet.frame.affine, np.array(subnet.sizes)
            arrays[f"weights_{k}"] = subnet.weights
        return write_npz(arrays)

    @classmethod
    def from_bytes(cls, content: bytes, scales: Scales) -> "Checkpoint":
        """Read weights for a problem with these `scales`, which may differ from those stored."""
        arrays = read_npz(content)
        try:
            if arrays["format"] > FORMAT:
                raise InputError(
                    f"it has format {arrays['format']}; upgrade adaptive-dd to read it"
                )
            progress = json.loads(arrays["progress"].tobytes())
            activation = progress.pop("activation")
            subnets = tuple(
                _subnet(arrays, k, activation, scales) for k in range(progress.pop("subnets"))
            )
            history = tuple((step, losses) for step, losses in progress.pop("history"))
            tallies = tuple(Tally(*row) for row in progress.pop("tallies"))
            prefix = "optimizer_"
            state = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
            return cls(
                subnets, scales, optimizer=state, history=history, tallies=tallies, **progress
            )
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, IndexError) as error:
            raise InputError(f"it does not hold weights from adaptive-dd ({error})") from None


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
