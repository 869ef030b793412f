"""lotcast in vLLM, beside stock vLLM."""

import subprocess

import pytest
from engines import HERE, HOME, RUNNERS, assert_close, environment, run, serving, tokens
from vllm_cases import GREEDY, MODEL, PROMPT, SEEDED, SETTINGS


def settled(results):
    """Stock lists tokens that tie in any order, so their ids are dropped."""

    def step(entries):
        values = [value for _, value, _ in entries]
        if len(values) > 100:
            return sorted(values)
        return [[None if value == -float("inf") else t, value, rank] for t, value, rank in entries]

    return {
        name: result | {"logprobs": [step(entries) for entries in result["logprobs"]]}
        if result.get("logprobs") and isinstance(result["logprobs"][0], list)
        else result
        for name, result in results.items()
    }


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_parameter_gives_what_stock_gives(runner):
    ours, log = run("vllm", "parameters", True, runner)
    stock, _ = run("vllm", "parameters", False)
    assert_close(settled(ours), settled(stock))
    texts = tokens(stock, [f"alone: {name}" for name in GREEDY])
    changed = "repetition penalties bias allowed stop grammar thinking trace"
    for name in (*changed.split(), "bad words", "min tokens"):
        assert texts[f"alone: {name}"] != texts["alone: plain"], "this case shows nothing"
    assert log.count("the editing of logits in steps with thinking_token_budget") == 1


def test_stocks_two_runners_agree():
    """Stock's GPU sampler is slow in the interpreter, so other tests compare with its CPU one."""
    batch, stock = run("vllm", "one_batch", False, "gpu")[0], run("vllm", "parameters", False)[0]
    assert_close(settled(batch), {name: settled(stock)[f"together: {name}"] for name in batch})


@pytest.mark.parametrize("runner", RUNNERS)
def test_seeded_text_is_the_same_alone_in_a_batch_and_resumed(runner):
    alone = tokens(run("vllm", "seeded", True)[0]["alone"])
    assert len({tuple(text) for text in alone.values()}) == len(SEEDED)
    for name, results in run("vllm", "seeded", True, runner)[0].items():
        assert tokens(results, SEEDED) == alone, name


def test_speculation_changes_no_text_and_no_logprob():
    results, _ = run("vllm", "ngram", True, "gpu")
    assert results["accepted"] > 20
    assert_close(results["seeded"], run("vllm", "seeded", True)[0]["together"])
    stock = settled(run("vllm", "parameters", False)[0])
    assert_close(settled(results["greedy"]), {name: stock[name] for name in results["greedy"]})
    assert_close(results["tabled"], {name: stock[f"alone: {name}"] for name in results["tabled"]})


def test_sampled_drafts_go_through_rejection_sampling():
    """The draft model is the target, so every draft of a request with no filter is accepted."""
    results, log = run("vllm", "draft_model", True, "gpu")
    assert "steps with drafts" not in log
    assert results["accepted"] >= 0.9 * results["drafted"] > 20


@pytest.mark.parametrize("runner", RUNNERS)
def test_two_ranks_give_one_ranks_text_with_no_gather(runner):
    results, log = run("vllm", "two_ranks", True, runner)
    assert results["gathers"] == [0, 0] and "with no gather" in log
    assert_close(results["seeded"], run("vllm", "seeded", True)[0]["together"])
    stock = settled(run("vllm", "parameters", False)[0])
    assert_close(settled(results["greedy"]), {name: stock[name] for name in results["greedy"]})


def test_the_server_gives_what_stock_gives():
    shared = {"model": MODEL, "prompt": PROMPT, "return_token_ids": True}
    greedy = shared | {"temperature": 0, "max_tokens": 6, "logprobs": 2}
    sent = "plain,prompt,repetition,penalties,bias,allowed,bad words,min tokens,stop,own logprob"
    cases = [GREEDY[name] for name in sent.split(",")] + [{"echo": True}]

    def answers(post):
        return [post("/v1/completions", greedy | case)["choices"] for case in cases]

    with serving("vllm", False, [MODEL], SETTINGS) as post:
        stock = answers(post)
    with serving("vllm", True, [MODEL], SETTINGS) as post:
        assert_close(answers(post), stock)
        for name, text in tokens(run("vllm", "seeded", True)[0]["alone"]).items():
            request = shared | SEEDED[name] | {"max_tokens": 10, "ignore_eos": True}
            assert post("/v1/completions", request)["choices"][0]["token_ids"] == text


def test_vllms_own_tests_of_sampling_pass():
    source = HOME / "vllm-source"
    chosen = (HERE / "vllm_own.txt").read_text().split()
    # This one needs a token that is new at its place in the text, and distilgpt2 repeats it.
    chosen += ["-k", "not test_stop_token_ids"]
    done = subprocess.run(
        [HOME / "vllm/bin/python", "-m", "pytest", "-q", "-p", "vllm_own", "-s", *chosen],
        cwd=source,
        env=environment(True, PYTHONPATH=str(HERE), VLLM_ENABLE_V1_MULTIPROCESSING="0"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout[-200:], (
        done.stdout[-3000:] + done.stderr[-1000:]
    )
    assert "is the sampler of" in done.stdout + done.stderr
