import numpy as np
import pytest

from adaptive_dd import InputError, load_problem
from tests.examples import STRIP, problem_of

HEAT = {"equations": "u_t = u_xx", "conditions": ["u = x at t = 0"], "domain": STRIP}
DOUBLING = {"a0": "x"} | {f"a{k + 1}": f"sin(a{k}) + cos(a{k})" for k in range(60)}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"equations": "u_t = nuu*u_xx", "parameters": {"nu": 1}}, "`nuu`.*did you mean `nu`"),
        (
            {"conditions": ["u = x at t = 0", "u = 0 at x = 3"]},
            "`u = 0 at x = 3`.*selects no points",
        ),
        ({"domain": {"x": [1, -1], "t": [0, 1]}}, "range of `x`"),
        ({"domain": {"x": [0, np.nan], "t": [0, 1]}}, "range of `x`"),
        ({"domain": {"x": [0, "t"], "t": [0, 1]}}, "no condition is given on the boundary"),
        ({"parameters": {"a": "b", "b": "a"}}, "cycle: . -> . -> ."),
        ({"fields": ["u", "v"]}, "2 field.*1 equation"),
        ({"conditions": ["u = 0 on boundary"]}, "`u` at the start of time"),
        ({"equations": "u_tt = u_xx"}, "`u_t` at the start of time"),
        ({"equations": "u_t = 1/2x"}, r"\(1/2\)\*x.*1/\(2\*x\)"),
        ({"equations": "u_t = e^2x"}, "two readings"),
        ({"equations": 'u_t = __import__("os")'}, "__import__"),
        ({"equations": "u_t = u.__class__"}, "__class__"),
        ({"equations": "u_t = u_xxxxx"}, "order 5 is unsupported.*system"),
        ({"equations": "u_t = diff(u*u_xxx, x, x)"}, "order 5 is unsupported"),
        ({"parameters": {"k": "?"}}, r"infer.*\[unknowns\]"),
        ({"equations": "i*u_t = u_xx"}, "declares complex"),
        ({"equations": "1j*u_t = u_xx"}, "complex"),
        ({"equations": "u_t = sqrt(-1)*u_xx"}, "complex"),
        ({"equations": "u_t = u_xx + log(x - 0.5)"}, "not a finite real number at x ="),
        ({"equations": "u_t = u_xx/0"}, "divides by zero"),
        ({"equations": "u_t = u_n"}, "only in a condition"),
        ({"equations": "u_t = x(1 - x)"}, r"write x\*"),
        ({"equations": "u_t = mu*u_xx"}, r"`mu` is not declared; give it a value"),
        ({"equations": "u_t = nu_t*u_xx"}, r"`nu_t` is not declared; give it a value"),
        ({"equations": "u_t = U_xx"}, "did you mean `u_xx`"),
        ({"outputs": {"a": 3}}, "`outputs.a`: it must be text in quotes"),
        ({"training": {"optimizer": "sgd"}}, 'it must be "lm", "adam" or "lbfgs"'),
        ({"search": {"trials": 10**6}}, "past the limit of 100,000"),
        ({"trainig": {}}, "`trainig`; did you mean `training`"),
        ({"network": {"widht": 3}}, "`network.widht`; did you mean `width`"),
        ({"network": {"width": 400}}, "limit"),
        ({"shapes": {"a": {"center": [0.5], "radios": 1}}}, "did you mean `radius`"),
        ({"conditions": ["u = x at t = 0", "u = 0 on boundry"]}, "did you mean `boundary`"),
        ({"equations": "u_t = " + "(" * 5000 + "x" + ")" * 5000}, "limit of 40"),
        ({"equations": "u_t = " + "-" * 5000 + "x"}, "limit of 40"),
        ({"equations": "u_t = 9^9^9^9"}, "limit"),
        ({"equations": "u_t = exp(exp(exp(9)))"}, "limit"),
        ({"equations": "u_t = ((2*x)^900)^900"}, "limit"),
        ({"parameters": DOUBLING}, "limit of 50,000"),
        ({"parameters": {"b0": "x"} | {f"b{k + 1}": f"x*b{k} + 1" for k in range(400)}}, "limit"),
        ({"parameters": {"a": 10**400}}, "finite"),
        ({"reference": {"file": "absent.csv"}}, "absent.csv: there is no such file"),
        ({"search": {"pin": ["x = 7"]}}, "does not cut the domain"),
        ({"conditions": ["u = x at t = 0", "u = 1 at x = t"]}, "must lie on the boundary"),
        ({"format": 3}, "upgrade"),
        ({"network": {"kind": "shallow", "depth": 3}}, "`network.depth`: shallow"),
        ({"network": {"kind": "shallow"}, "training": {"optimizer": "adam"}}, "optimizer"),
        ({"network": {"bandwidth": 3.0, "width": 20}}, "`network.width` asks for deep"),
        ({"scales": {"u": [2, 1]}}, r"\[scales\]: `u`.*must rise"),
        ({"scales": {"U": 1}}, "did you mean `u`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, named):
    with pytest.raises(InputError, match=named):
        load_problem({"fields": "u"} | HEAT | change)


def test_a_polygon_that_crosses_itself_is_refused():
    with pytest.raises(InputError, match="crosses itself"):
        problem_of(shapes={"bow": {"vertices": [[0, 0], [1, 1], [1, 0], [0, 1]]}})


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"#" * 2_000_000, "limit of 1 MB"),
        (b"a = " + b"[" * 5000, "limit"),
        (b"a = 0,5", "decimal point"),
        (b"a = 1e-3\nk = 2*pi", "line 2.*needs quotes"),
        (b"equations = [\n  u_t = u_xx,\n]", "needs quotes"),
        (b"domain = { x = [0, L] }", "needs quotes"),
        (b'a = "u_t = u_xx\nb = 1', "quote is not closed"),
    ],
    ids=["large", "nested", "comma", "product", "equation", "name", "open"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, named):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.toml.*{named}"):
        load_problem(tmp_path / "bad.toml")
