"""The Python samples in the README and the docs run, and each page prints something."""

import re
from pathlib import Path

import launch
import numpy as np
import oracle
import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
}
ON_RANKS = [code for codes in SAMPLES.values() for code in codes if "torchrun" in code]
PROGRAMS = {
    page: "\n".join(code for code in codes if code not in ON_RANKS)
    for page, codes in SAMPLES.items()
}


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(code, id=page, marks=[pytest.mark.heavy] if "import torch" in code else [])
        for page, code in PROGRAMS.items()
        if code
    ],
)
def test_the_python_samples_run(program, capsys):
    exec(program, {})
    assert capsys.readouterr().out


@pytest.mark.heavy
@pytest.mark.parametrize("index", range(len(ON_RANKS)))
def test_the_samples_for_several_ranks_run(index, tmp_path):
    (tmp_path / "sample.py").write_text(ON_RANKS[index])
    done = launch.run("gloo", 2, tmp_path / "sample.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


def test_the_race_on_the_architecture_page_is_the_real_one():
    text = (ROOT / "docs/architecture.md").read_text()
    table = np.array(
        [line.split("|") for line in re.findall(r"^\| (\d .*) \|$", text, re.M)], float
    )
    ids, logits, before, noise, scores = table.T
    gumbel = -np.log(oracle.variates(5, seed=114, position=0))[ids.astype(int)]
    probabilities = np.exp(logits) / np.exp(logits).sum()
    np.testing.assert_allclose(before, probabilities.cumsum() - probabilities, atol=0.005)
    np.testing.assert_allclose([noise, scores], [gumbel, logits + gumbel], atol=0.005)
