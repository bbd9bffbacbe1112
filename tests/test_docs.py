"""The manual's examples are run, and its links followed."""

import json
import re
import runpy
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from adaptive_dd import load_problem
from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.problem import schema
from tests.examples import fit_of
from tests.processes import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "tracking" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = "[training]\niterations = 10\n[search]\nconfirmation = 1\n"


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    return [block for page in pages for block in pattern.findall(page.read_text())]


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.splitlines()[1][13:40])
def test_every_problem_in_the_manual_trains(text):
    problem = load_problem(tomllib.loads(text.replace('optimizer = "adam"\nepochs = 10000', "")))
    assert fit_loss(fit_of(problem, iterations=30)) < fit_loss(fit_of(problem)) / 2


def test_every_partition_in_the_manual_is_valid():
    problem = load_problem("advection")
    layouts = [
        lay_out(problem, from_document(json.loads(text), problem)) for text in blocks("json")
    ]
    assert [layout.count for layout in layouts] == [3, 2]


def test_the_python_example_runs(tmp_path, monkeypatch):
    (example,) = blocks("python", [ROOT / "docs" / "commands.md"])
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text(example)
    assert runpy.run_path("example.py")["result"].best["error_estimate"] < 1e-2


def test_the_tutorials_own_loop_trains_a_search(tmp_path, monkeypatch):
    page = [ROOT / "docs" / "tutorial.md"]
    problem = blocks("toml", page)[0].replace("10000", "300").replace("1536", "256")
    (tmp_path / "fast.toml").write_text(problem.replace("40*", "4*"))
    (tmp_path / "mine.py").write_text(blocks("python", page)[0].replace("40 *", "4 *"))
    command = blocks("sh", page)[-1].splitlines()[0].replace("--minutes 10", "--trials 2 --json")
    done = run(*shlex.split(command.replace("--subdomains 8", "--subdomains 2"))[1:], cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert [(t["state"], t["subdomains"]) for t in summary["trials"]] == [
        ("complete", 1),
        ("complete", 2),
    ]
    assert summary["best"]["error_estimate"] < 0.2 and summary["best"]["notes"] == []


def test_the_tutorial_on_solving_runs_with_shorter_training(tmp_path):
    page = [ROOT / "docs" / "solving.md"]
    (tmp_path / "drum.toml").write_text(blocks("toml", page)[0] + SHORTER)
    script = "".join(blocks("sh", page)).replace("--trials 12", "--trials 2")
    for line in script.splitlines():
        if line.startswith("adaptive-dd "):
            done = run(*shlex.split(line)[1:], cwd=tmp_path)
            assert done.returncode == 0, done.stderr
        else:
            subprocess.run(["bash", "-ec", line], cwd=tmp_path, check=True)
    for made in ("drum.png", "drum-result/solution.vtu", "mine-result/report.html"):
        assert (tmp_path / made).stat().st_size > 1000
    assert float((tmp_path / "values.csv").read_text().splitlines()[1].split(",")[2]) < -0.1


def test_every_setting_is_documented():
    text = (ROOT / "docs" / "problem-file.md").read_text()
    for table in (schema.NetworkSettings, schema.TrainingSettings, schema.SearchSettings):
        assert [name for name in table.model_fields if f"{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in file.read_text().lower(), anchor
