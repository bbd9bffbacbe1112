"""The solution as one NumPy file, or as plain torch modules, with no need of adaptive-dd."""

from pathlib import Path
from string import Template

import numpy as np
import torch

from adaptive_dd.arrays import Array
from adaptive_dd.correction.corrected import Corrected
from adaptive_dd.export.code import partition_code
from adaptive_dd.xpinn.fit import Fit

_TEMPLATES = Path(__file__).parent / "templates"


def filled(template: str, fit: Fit, **parts: object) -> str:
    """Return a template with the partition's code, the networks' shapes and further `parts`."""
    subnets = fit.checkpoint.subnets
    return Template((_TEMPLATES / f"{template}.txt").read_text()).substitute(
        parts,
        partition=partition_code(fit),
        sizes=[list(subnet.sizes) for subnet in subnets],
        activation="sin" if subnets[0].activation == "sine" else "tanh",
    )


def tensors_of(fit: Fit) -> dict[str, Array]:
    """Return the state dict: own coordinates are (x - center) @ frame.T, from the user's x."""
    domain, scales, state = fit.problem.domain, fit.problem.scales, dict[str, Array]()
    for k, subnet in enumerate(fit.checkpoint.subnets):
        middle = domain.to_user(subnet.frame.to_unit(np.zeros(domain.dimension)))
        maps = {"center": middle, "frame": subnet.frame.matrix / domain.half}
        maps |= {"offset": scales.offsets, "size": scales.sizes}
        state |= {f"subnets.{k}.{name}": array for name, array in maps.items()}
        for layer, (matrix, bias) in enumerate(subnet.layers):
            state[f"subnets.{k}.layers.{layer}.weight"] = matrix
            state[f"subnets.{k}.layers.{layer}.bias"] = bias
    return state


def write_python(folder: Path, sharp: Corrected, _: object) -> None:
    entries = "".join(
        f"    {name!r}: {array.tolist()},\n" for name, array in tensors_of(sharp.fit).items()
    )
    (folder / "solution.py").write_text(filled("numpy", sharp.fit, weights=entries))


def write_torch(folder: Path, sharp: Corrected, _: object) -> None:
    (folder / "xpinn.py").write_text(filled("torch", sharp.fit))
    torch.save(
        {name: torch.tensor(a) for name, a in tensors_of(sharp.fit).items()}, folder / "xpinn.pt"
    )
