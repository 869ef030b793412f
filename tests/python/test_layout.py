"""The source tree keeps the shape that docs/architecture.md describes."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["api", "backend", "sampling", "balance", "arrays", "numerics", "parallel"]
BACK_ENDS = [path.name for path in (ROOT / "src/backend").iterdir() if path.is_dir()]


def sources(folder):
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".cu")]
    assert paths
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def includes(text):
    return re.findall(r'^#include "(.*)"', text, re.MULTILINE)


def test_every_folder_is_a_layer():
    assert sorted(path.name for path in (ROOT / "src").iterdir()) == sorted(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_includes_point_down_the_layers(layer):
    allowed = ["lotcast", *LAYERS[LAYERS.index(layer) :]]
    for path, text in sources(f"src/{layer}").items():
        assert [name for name in includes(text) if name.split("/")[0] not in allowed] == [], path


def test_public_headers_include_only_each_other():
    for path, text in sources("include").items():
        assert all(name.startswith("lotcast/") for name in includes(text)), path


@pytest.mark.parametrize("name", BACK_ENDS)
def test_only_its_own_folder_and_the_opener_name_a_back_end(name):
    mention = re.compile(rf'\b{name}::|namespace lotcast::{name}\b|backend/{name}/|== "{name}"')
    files = sources("src") | sources("python/native")
    naming = {path for path, text in files.items() if mention.search(text)}
    outside = {path for path in naming if not path.startswith(f"src/backend/{name}/")}
    assert naming > outside
    assert outside <= {"src/backend/device.cpp"}
