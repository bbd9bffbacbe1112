import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import eye_array

from adaptive_dd import InputError, load_problem
from tests.examples import QUICK, STRIP, problem_of

CLEAN = "x,t,u\n0.25,0.5,1.5\n0.75,0.125,-2000.5\n"
ROWS = [[0.25, 0.5, 1.5], [0.75, 0.125, -2000.5]]


def reference_rows(path, **more):
    problem = problem_of(
        "u_t = u_xx", "u = x at t = 0", STRIP, reference={"file": str(path)} | more
    )
    points, values = problem.reference.samples
    return sorted(np.c_[problem.domain.to_user(points), values].round(12).tolist())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        b'Run of u, over x and t\n\nX,T,U,\n\n0.25,0.5,1.5,\n,,,\n0.75,0.125,"-2,000.5",\n',
        b'"u (K)","x [m]",t,note\n"1,5","0,25","0,5",caf\xe9\n"-2.000,5","0,75","0,125",\n',
        b"% Model: a.mph\n% X      t     u (1) @ Re=100\n0.25   0.5   1.5\n0.75  0.125  -2000.5\n",
        b"% X   u (1) @ t=0.5   u (1) @ t=0.125\n0.25  1.5  NaN\n0.75  NaN  -2000.5\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "r.csv").write_bytes(content)
    assert reference_rows(tmp_path / "r.csv") == ROWS


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "empty"),
        ("x,t,u\n", "no rows"),
        ("x;t;u\n0;0;1,500\n", "decimals or thousands"),
        ("x,t,u\n0,25,0,5,1,5\n", "line 2 has 6 cells"),
        ("x,t,u\n0,0,one\n", "line 2: `one`"),
        ("x,t,w\n0,0,1\n", "no column `u`"),
        ("x,t,u\n5,5,1\n", "inside the domain"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(tmp_path, text, named):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=rf"r\.csv.*{named}"):
        reference_rows(tmp_path / "r.csv")


def test_useless_rows_are_counted_and_dropped(tmp_path):
    (tmp_path / "r.csv").write_text(CLEAN + "0.5,0.5,nan\n2,0,1\n3,0,1\n")
    reference = problem_of(
        "u_t = 0", "u = x at t = 0", STRIP, reference={"file": str(tmp_path / "r.csv")}
    ).reference
    assert len(reference.samples[0]) == 2
    assert ["1 of 5" in reference.warnings[0], "2 of 5" in reference.warnings[1]] == [True, True]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_a_grid_reads_in_either_axis_order(tmp_path, suffix, transposed):
    x, t = np.array([0, 0.5, 1]), np.array([0, 1.0])
    u = np.add.outer(x, 10 * t)
    arrays, path = {"x": x, "tt": t, "u": u.T if transposed else u}, tmp_path / f"g.{suffix}"
    savemat(path, arrays) if suffix == "mat" else np.savez(path, **arrays)
    assert reference_rows(path, columns={"t": "tt"}) == [[a, b, a + 10 * b] for a in x for b in t]


def test_a_large_sparse_matrix_beside_a_grid_is_passed_over(tmp_path):
    savemat(tmp_path / "g.mat", {"K": eye_array(10**5), "x": [0.5], "t": [1], "u": [7]})
    assert reference_rows(tmp_path / "g.mat") == [[0.5, 1, 7]]


def test_a_square_grid_needs_its_axis_order(tmp_path):
    np.savez(tmp_path / "g.npz", x=[0, 1], t=[0, 1], u=[[0, 1], [10, 11]])
    with pytest.raises(InputError, match="axis order is unknown"):
        reference_rows(tmp_path / "g.npz")
    assert [1, 0, 1] in reference_rows(tmp_path / "g.npz", axes=["t", "x"])


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "g.npz", x=np.array([{}], object))
    with pytest.raises(InputError, match="plain arrays"):
        reference_rows(tmp_path / "g.npz")


@pytest.mark.parametrize(
    "content",
    [
        QUICK.replace("\n", "\r\n").encode("utf-8-sig"),
        QUICK.encode("utf-16"),
        QUICK.replace("[domain]", "[Domain]").replace("fields", "FIELDS").encode(),
        QUICK.replace('["u"]', "[\u201cu\u201d]").encode(),
    ],
    ids=["windows", "utf-16", "case", "curly"],
)
def test_a_problem_file_as_people_save_it_reads_like_a_clean_one(quick, content):
    clean = load_problem(quick)
    quick.write_bytes(content)
    assert load_problem(quick).equations == clean.equations
