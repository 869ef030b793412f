from pathlib import Path

import launch
import pytest

ROOT = Path(__file__).parents[2]
MAIN = Path(__file__).with_name("ranks_main.py")


@pytest.mark.parametrize(
    ("transport", "ranks"), [("mpi", 2), ("mpi", 3), ("gloo", 2), ("gloo", 3), ("gloo", 4)]
)
def test_real_ranks_get_the_unsharded_results(transport, ranks):
    result = launch.run(transport, ranks, MAIN, transport)
    assert result.stdout.count("rank passed") == ranks, result.stderr[-3000:]


@pytest.mark.parametrize(("transport", "error"), [("mpi", "signal 9"), ("gloo", "gloo/transport")])
def test_a_rank_that_dies_gives_the_transports_error_and_no_token(transport, error):
    result = launch.run(transport, 2, MAIN, transport, "die")
    assert result.returncode != 0
    assert error in result.stderr + result.stdout
    assert "token" not in result.stdout


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_cpp_api_over_mpi(ranks):
    result = launch.run("mpi", ranks, ROOT / "build/dev/tests/cpp/mpi_test")
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("PASSED") == ranks


def test_the_tensor_parallel_example_writes_one_text_on_any_number_of_ranks(distilgpt2):
    example = ROOT / "examples/tensor_parallel.py"
    results = [launch.run("gloo", ranks, example, "The city") for ranks in (1, 2)]
    for result in results:
        assert result.returncode == 0, result.stderr[-5000:]
    texts = [result.stdout for result in results]
    assert texts[0] == texts[1]
    assert texts[0].startswith("The city")
    assert len(texts[0].split()) > 10
