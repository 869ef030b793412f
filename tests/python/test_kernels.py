"""What the compiled CUDA kernels are made of. This needs nvcc, and no GPU."""

import functools
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "build/dev/kernels"
TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
COMMON = [
    "Sample",
    "Verify",
    "Score",
    "KeptSet",
    "SampleFromProbs",
    "Solve",
    "Count",
    "Route",
    "Dispatch",
]

pytestmark = pytest.mark.skipif(not KERNELS.is_dir(), reason="nvcc was not found")


@functools.cache
def dump(what):
    commands = ([TOOLS / "cuobjdump", what, path] for path in sorted(KERNELS.glob("*.o")))
    environment = {"NVDISASM_PATH": str(TOOLS)}
    return "".join(subprocess.check_output(c, text=True, env=environment) for c in commands)


def versions(kernel):
    """Its code for each architecture, with all the functions that it calls."""
    functions = dump("-sass").split("Function : ")
    found = [text for text in functions if f"kernelENS0_{len(kernel)}{kernel}" in text[:100]]
    assert len(found) >= 2
    return found


@pytest.mark.parametrize("kernel", COMMON)
def test_a_common_kernel_spills_nothing_and_has_no_local_memory(kernel):
    for code in versions(kernel):
        assert not re.search(r"\b(STL|LDL)\b", code)


@pytest.mark.parametrize("kernel", ["Sample", "Verify", "Score", "SampleFromProbs", "Summarise"])
def test_a_row_is_read_with_several_16_byte_loads_in_flight(kernel):
    for code in versions(kernel):
        runs = re.split(r"\b(?:BRA|SHFL|DADD)\b", code)
        assert max(run.count("LDG.E.128") for run in runs) >= 4


@pytest.mark.parametrize("kernel", ["Count", "Route"])
def test_ids_are_read_with_eight_loads_in_flight(kernel):
    for code in versions(kernel):
        assert max(len(re.findall(r"\bLDG?\.E", run)) for run in code.split("BRA")) >= 8


def test_the_logits_are_the_first_thing_that_sample_loads():
    for code in versions("Sample"):
        assert re.search(r"\bLDG?\.E\S*", code)[0] == "LDG.E.128"


def test_no_operation_is_fused_flushed_or_approximate_but_the_estimates():
    operations = set(re.findall(r"^\s*(?:@\S+ )?([a-z0-9]+\.\S*f(?:32|64))\s", dump("-ptx"), re.M))
    assert {"mul.rn.f32", "div.rn.f64"} <= operations
    loose = re.compile(r"^(fma|mad)|ftz|approx|full|^(add|sub|mul)\.f")
    assert set(filter(loose.search, operations)) == {"ex2.approx.ftz.f32", "lg2.approx.ftz.f32"}
