"""Files that release 0.1.0 wrote. Never write them again."""

import json
from pathlib import Path

import numpy as np

import lotcast as lc
from lotcast.cli import main

STORED = Path(__file__).with_name("stored")


def test_a_released_placement_opens_and_is_kept_for_an_idle_load(tmp_path):
    stored, out = STORED / "placement-v1.json", tmp_path / "out.json"
    np.save(tmp_path / "idle.npy", np.zeros((3, 32)))
    sizes = ["--slots", "40", "--ranks", "8", "--previous", str(stored), "--out", str(out)]
    assert main(["balance", "plan", str(tmp_path / "idle.npy"), *sizes]) == 0
    assert out.read_bytes() == stored.read_bytes()
    assert main(["balance", "plan", str(STORED / "loads.csv"), *sizes]) == 0
    loads = np.loadtxt(STORED / "loads.csv", delimiter=",", skiprows=1)[:, 1:]
    before, after = (json.loads(p.read_text())["physical_to_logical_map"] for p in (stored, out))
    for load, old, new in zip(loads, before, after, strict=True):
        assert lc.Balancer(new, 8).solve(load).peak <= lc.Balancer(old, 8).solve(load).peak


def test_a_released_mask_allows_the_same_tokens():
    z = np.sin(np.arange(2000.0)).astype(np.float32).reshape(2, 1000)
    allowed = lc.probabilities(z, allowed=np.load(STORED / "kept-v1.npy")) > 0
    for row, k in enumerate([5, 400]):
        assert set(allowed[row].nonzero()[0]) == set(np.argsort(-z[row], kind="stable")[:k])
