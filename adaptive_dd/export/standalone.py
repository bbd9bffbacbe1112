"""The solution as one NumPy file, or as plain torch modules, with no need of adaptive-dd."""

from base64 import encodebytes
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from adaptive_dd.arrays import Array
from adaptive_dd.export.code import filled, literal
from adaptive_dd.export.fitted_functions import functions_source
from adaptive_dd.export.map_code import box_source
from adaptive_dd.export.position_code import PositionCode
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.readers.grids import write_npz


def tensors_of(fit: Fit, name: str = "subnets") -> dict[str, Array]:
    """Return the subnets' state dict, which maps the user's coordinates to the user's units."""
    domain, scales, subnets = fit.problem.domain, fit.problem.scales, fit.checkpoint.subnets
    to_fields = {"offset": scales.offsets, "size": scales.sizes}
    if isinstance(subnets, ShallowSubnets):
        parts = {
            "center": domain.to_user(subnets.center),
            "frame": subnets.frames.steps_to_own(
                np.diag(1 / domain.half)[:, None], np.arange(len(subnets))
            ).transpose(1, 2, 0),
            "frequencies": subnets.features.frequencies,
            "phases": subnets.features.phases,
            "weight": subnets.weights,
        }
        return {f"{name}.{part}": array for part, array in (parts | to_fields).items()}
    state = dict[str, Array]()
    for k, subnet in enumerate(subnets):
        middle = domain.to_user(subnet.frame.to_unit(np.zeros(domain.dimension)))
        parts = {"center": middle, "frame": subnet.frame.matrix / domain.half} | to_fields
        for layer, (matrix, bias) in enumerate(subnet.layers):
            parts |= {f"layers.{layer}.weight": matrix, f"layers.{layer}.bias": bias}
        state |= {f"{name}.{k}.{part}": array for part, array in parts.items()}
    return state


def _windows(fit: Fit, module: Literal["np", "torch"]) -> str:
    if not (given := (fit.checkpoint.recipe or {}).get("windows")):
        return "SUPPORTS = None  # The subnets do not overlap.\n\n"
    lines = (
        f"    ({literal(s['center'], 17)}, {literal(s['frame'], 17)}),\n" for s in given["supports"]
    )
    array = "np.array" if module == "np" else "points.new_tensor"
    return filled("windows", supports="".join(lines), power=int(given["power"]), array=array)


def network_parts(fit: Fit, module: Literal["np", "torch"] = "torch") -> dict[str, object]:
    """Return what the templates say of the subnets."""
    subnets = fit.checkpoint.subnets
    return {
        "shallow": fit.is_shallow,
        "sizes": f"[{list(subnets[0].sizes)}] * {len(subnets)}"
        if fit.is_shallow
        else [list(subnet.sizes) for subnet in subnets],
        "activation": "sin" if subnets[0].activation == "sine" else "tanh",
        "tiles": filled("tiles"),
        "windows": _windows(fit, module),
    }


def _state(solution: Corrected) -> dict[str, Array]:
    state = tensors_of(solution.fit)
    if solution.delivered and solution.tiles:
        state |= tensors_of(solution.tiles, "correction")
        if solution.adds:
            state["correction.offset"] = np.zeros(len(solution.problem.fields))
    return state


def _parts(solution: Corrected, module: Literal["np", "torch"]) -> dict[str, object]:
    positions = PositionCode(solution.problem)
    tiles = solution.tiles if solution.delivered else None
    return network_parts(solution.fit, module) | {
        "correction_adds": solution.adds,
        "correction_tree": tiles and positions.tree(tiles.partition),
        "correction_sizes": tiles and [tiles.partition.count, *tiles.checkpoint.subnets[0].sizes],
        "presence": positions.presence(),
        "singular_part": positions.singular_part(module),
        "in_box": box_source(solution.problem, module),
        "all_fields": len(solution.problem.fields),
        "functions": functions_source(solution.problem, module),
        "partition": positions.source(solution.partition, "leaf_of"),
    }


def write_python(folder: Path, solution: Corrected, _: object) -> None:
    weights = encodebytes(write_npz(_state(solution))).decode()
    (folder / "solution.py").write_text(filled("numpy", weights=weights, **_parts(solution, "np")))


def write_torch(folder: Path, solution: Corrected, _: object) -> None:
    (folder / "xpinn.py").write_text(filled("torch", **_parts(solution, "torch")))
    state = {name: torch.tensor(array, device="cpu") for name, array in _state(solution).items()}
    torch.save(state, folder / "xpinn.pt")
