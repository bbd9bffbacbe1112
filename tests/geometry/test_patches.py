from math import pi

import numpy as np
import pytest

from adaptive_dd.geometry.patches import DROPPED, Patch, extruded, flat, trace
from adaptive_dd.geometry.regions import Box, Ellipsoid, Plane


def test_a_flat_patch_knows_its_box_however_it_is_changed():
    (face,) = Box((-2, -0.5), (0.25, 2)).patches(2)[1:]
    patches = [face, face.reversed(), extruded(face, [2, 0], 3), face.held({0: 0.125})]
    for patch in [*patches, *Plane((0, -2), 1).patches(2)]:
        points, normals = patch.locate(np.array([[0.0], [1.0]]) * np.ones(patch.dimension))
        np.testing.assert_array_equal(patch.box, [*points, normals[0]])
    assert Plane((1, 1), 0).patches(2)[0].box is None


@pytest.mark.parametrize("dimension", [5, 6])
def test_a_face_in_many_dimensions_is_split_by_measure(dimension):
    normal = np.eye(dimension)[0]
    face = flat(2 * normal - 1, np.ones(dimension), normal)
    (part,) = trace(face, lambda x, n: np.where(x[:, -1] > 0.5, 0, DROPPED))
    assert part.measure == pytest.approx(2 ** (dimension - 1) / 4, rel=0.03)
    assert part.sample(500, np.random.default_rng(0))[0][:, -1].min() > 0.5


@pytest.mark.parametrize(("dimension", "area"), [(4, 2 * pi**2), (5, 8 * pi**2 / 3), (6, pi**3)])
def test_a_sphere_in_many_dimensions_is_sampled_uniformly(dimension, area):
    (sphere,) = Ellipsoid((0,) * dimension, (1,) * dimension).patches(dimension)
    points = sphere.locate(np.random.default_rng(0).random((20_000, dimension - 1)))[0]
    assert sphere.measure == pytest.approx(area)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1)
    np.testing.assert_allclose(np.mean(points**2, axis=0), 1 / dimension, atol=0.01)


def test_a_swept_cloud_is_split_along_its_sweep():
    places = np.linspace(-1, 1, 4000)[:, None]
    cloud = Patch(1, lambda s: (places[(s[:, 0] * 4000).astype(int)],) * 2, 2.0, cloud=4000)
    swept = extruded(cloud, [0], 2)
    (part,) = trace(swept, lambda x, n: np.where(x.min(axis=1) > 0, 0, DROPPED))
    assert (swept.cloud, part.measure) == (4000, pytest.approx(1, rel=0.01))
    assert part.sample(500, np.random.default_rng(0))[0].min() > 0
