"""A script that trains the partition in DeepXDE, on the same loss terms and one draw of points."""

from pathlib import Path

import numpy as np

from adaptive_dd.correction.corrected import Corrected
from adaptive_dd.export.code import expression_code
from adaptive_dd.export.standalone import filled, tensors_of
from adaptive_dd.readers.grids import write_npz
from adaptive_dd.xpinn.training import points_of


def write_deepxde(folder: Path, sharp: Corrected, _: object) -> None:
    fit = sharp.fit
    arrays, terms = tensors_of(fit), []
    for part in points_of(fit.layout, fit.checkpoint).parts:
        name, sites = part.term.name, part.sites
        arrays |= {
            f"{name}/points": fit.problem.domain.to_user(sites.points),
            f"{name}/owners": sites.owners,
            f"{name}/normals": np.zeros(0) if sites.normals is None else sites.normals,
            f"{name}/weights": part.weights,
        }
        code = expression_code(part.term.form.expression, "torch")
        terms.append(f"    {name!r}: lambda x, n, u: {code},\n")
    (folder / "deepxde_data.npz").write_bytes(write_npz(arrays))
    (folder / "train_deepxde.py").write_text(filled("deepxde", fit, terms="".join(terms)))
