"""Read named arrays from `.npz` and `.mat` files, and lay them out as points."""

import io
import zipfile
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted

MAX_UNPACKED_BYTES = 500_000_000


def read_npz(content: bytes) -> dict[str, Array]:
    """Read an `.npz` file without unpickling. One that is not compressed may have any size."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > max(MAX_UNPACKED_BYTES, len(content)):
            raise InputError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays}
    except (zipfile.BadZipFile, ValueError, OSError, EOFError, MemoryError) as error:
        raise InputError(f"it is not an .npz file of plain arrays ({error})") from None


def write_npz(arrays: dict[str, Array]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # `np.savez` reserves some names for itself.
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_mat(content: bytes) -> dict[str, Array]:
    from scipy.io import loadmat, whosmat

    try:
        # A sparse matrix, such as a solver leaves in its workspace, is no grid, and is not read.
        listed = whosmat(io.BytesIO(content))
        shapes = {name: shape for name, shape, kind in listed if kind != "sparse"}
        fits = sum(8 * np.prod(s, dtype=float) for s in shapes.values()) <= MAX_UNPACKED_BYTES
        arrays = loadmat(io.BytesIO(content), variable_names=list(shapes)) if fits else None
    except NotImplementedError:
        raise InputError("MATLAB's format 7.3 is unsupported; save it with -v7") from None
    except Exception as error:  # SciPy raises a dozen kinds on a damaged file.
        raise InputError(f"it is not a readable .mat file ({error})") from None
    if arrays is None:
        raise InputError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
    return {name: value for name, value in arrays.items() if isinstance(value, np.ndarray)}


def with_parts(arrays: dict[str, Array]) -> dict[str, Array]:
    """Add the real and imaginary parts of each complex array `A`, as `A_re` and `A_im`."""
    complexes = {name: array for name, array in arrays.items() if array.dtype.kind == "c"}
    parts = {f"{name}_re": array.real for name, array in complexes.items()}
    return parts | {f"{name}_im": array.imag for name, array in complexes.items()} | arrays


def real(name: str, array: Array) -> Array:
    """Return an array as floats. Solvers that use FFTs leave a rounding-sized imaginary part."""
    if array.dtype.kind not in "fiuc" or not array.size:
        raise InputError(f"{quoted(name)} holds no numbers")
    if array.dtype.kind == "c" and np.abs(array.imag).max() > 1e-8 * np.abs(array.real).max():
        raise InputError(f"{quoted(name)} is complex, and the problem does not declare it so")
    return np.atleast_1d(np.squeeze(array.real.astype(float)))


def as_points(
    axes: Sequence[Array], values: Sequence[Array], order: Sequence[int] | None
) -> tuple[Array, Array]:
    """Return points (n, d) and values (n, fields), from scattered data or from a grid.

    `order` names the coordinate along each of the values' axes, where the shape cannot.
    """
    shape = values[0].shape
    if any(value.shape != shape for value in values):
        raise InputError("its fields differ in shape")
    columns = np.column_stack([value.ravel() for value in values])
    if all(axis.shape == shape for axis in axes):
        return np.column_stack([axis.ravel() for axis in axes]), columns
    fitting = [
        candidate
        for candidate in ([tuple(order)] if order else permutations(range(len(axes))))
        if [axes[k].shape for k in candidate if axes[k].size > 1] == [(n,) for n in shape]
    ]
    if not fitting:
        lengths = ", ".join(str(axis.shape) for axis in axes)
        raise InputError(f"values of shape {shape} do not fit coordinates of shapes {lengths}")
    if len({tuple(k for k in candidate if axes[k].size > 1) for candidate in fitting}) > 1:
        raise InputError(
            "the grid is square, so its axis order is unknown; "
            'state it beside `file`, as in axes = ["x", "t"]'
        )
    mesh = np.meshgrid(*(axes[k] for k in fitting[0]), indexing="ij")
    return np.column_stack([mesh[k].ravel() for k in np.argsort(fitting[0])]), columns
