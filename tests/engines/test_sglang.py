"""lotcast in SGLang, beside stock SGLang."""

import pytest
from engines import assert_close, run, serving, tokens
from sglang_cases import GREEDY, PROMPT, SEEDED, SETTINGS

MODES = ["ordinary", "deterministic"]


@pytest.mark.parametrize("mode", MODES)
def test_each_parameter_gives_what_stock_gives(mode):
    ours, stock = run("sglang", mode, True)[0], run("sglang", "ordinary", False)[0]
    for part in ("greedy", "filtered"):
        assert_close(ours[part], stock[part], part)
    assert len({tuple(text) for text in tokens(stock["greedy"]).values()}) == len(GREEDY)


@pytest.mark.parametrize("mode", MODES)
def test_seeded_text_is_the_same_alone_in_a_batch_and_resumed(mode):
    alone = tokens(run("sglang", "ordinary", True)[0]["seeded"]["alone"])
    assert len({tuple(text) for text in alone.values()}) == len(SEEDED)
    for name, results in run("sglang", mode, True)[0]["seeded"].items():
        assert tokens(results, SEEDED) == alone, name


def test_the_server_gives_what_stock_gives():
    asked = {"input_ids": PROMPT, "return_logprob": True, "top_logprobs_num": 3}
    hot = {"temperature": 2, "top_k": 40, "top_p": 0.2, "max_new_tokens": 1}

    def answers(post):
        found = []
        for case in GREEDY.values():
            params = case | {"temperature": 0, "max_new_tokens": 6}
            info = post("/generate", asked | {"sampling_params": params})["meta_info"]
            found += [info["output_token_logprobs"], info["output_top_logprobs"]]
        info = post("/generate", asked | {"sampling_params": hot, "return_sampling_mask": True})
        return [*found, sorted(info["meta_info"]["output_token_sampling_mask"][0])]

    with serving("sglang", False, [], SETTINGS) as post:
        stock = answers(post)
    ours = run("sglang", "ordinary", True)[0]
    with serving("sglang", True, [], SETTINGS) as post:
        assert_close(answers(post), stock)
        for name, text in tokens(ours["seeded"]["alone"]).items():
            params = SEEDED[name] | {"max_new_tokens": 10, "ignore_eos": True}
            assert post("/generate", asked | {"sampling_params": params})["output_ids"] == text
