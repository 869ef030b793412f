import copy

import numpy as np
import oracle
import pytest
import torch
import transformers as hf
import xgrammar

import lotcast as lc
from lotcast.transformers import enable

PROMPTS = ["The history of the city", "I", "Once upon a time there was a very small"]


@pytest.fixture(scope="module")
def model(distilgpt2):
    return enable(copy.deepcopy(distilgpt2))


@pytest.fixture(scope="module")
def batch(tokenizer):
    inputs = tokenizer(PROMPTS, return_tensors="pt", padding=True)
    return {**inputs, "max_new_tokens": 12, "pad_token_id": tokenizer.pad_token_id}


@pytest.mark.parametrize(
    ("temperature", "k", "p", "min_p"),
    [(0.7, 50, 0.95, 0), (1, 0, 0.8, 0), (1.4, 2000, 0.6, 0.01), (1, 0, 1, 0.05)],
)
def test_kept_sets_and_probabilities_equal_its_processors(real, temperature, k, p, min_p):
    ids, logits = real
    history = ids.expand(len(logits), -1)
    options = {"temperature": temperature, "top_k": k, "top_p": p, "min_p": min_p}
    ours = lc.probabilities(logits, history=history, repetition_penalty=1.2, **options)
    penalised = hf.RepetitionPenaltyLogitsProcessor(1.2)(history, logits.clone())
    warpers = hf.LogitsProcessorList(
        [
            hf.TemperatureLogitsWarper(float(temperature)),
            hf.TopKLogitsWarper(k or logits.shape[1]),
            hf.TopPLogitsWarper(p),
            hf.MinPLogitsWarper(min_p),
        ]
    )
    theirs = warpers(history, penalised.double()).softmax(-1)
    # Where the cut falls among equal logits, transformers keeps other ids than the lowest.
    last = penalised.masked_fill(ours == 0, torch.inf).amin(-1, keepdim=True)
    untied = (penalised == last).sum(-1) == 1
    assert untied.sum() >= 15
    assert torch.equal(ours[untied] > 0, theirs[untied] > 0)
    torch.testing.assert_close(ours[untied].double(), theirs[untied], rtol=2e-5, atol=0)


def test_xgrammar_masks_work_as_they_come(real, tokenizer):
    logits = real[1]
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
    matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_regex("[0-9]{40}"))
    mask = xgrammar.allocate_token_bitmask(1, info.vocab_size)
    tokens = []
    for position, row in enumerate(logits[:6, None]):
        matcher.fill_next_token_bitmask(mask)
        masked = row.clone()
        xgrammar.apply_token_bitmask_inplace(masked, mask)
        assert torch.equal(lc.probabilities(row, allowed=mask), lc.probabilities(masked))
        tokens.append(int(lc.sample(row, allowed=mask, seed=1, position=position).tokens))
        assert matcher.accept_token(tokens[-1])
    assert tokenizer.decode(tokens).isdecimal()


@pytest.mark.parametrize(
    "settings",
    [{}, {"repetition_penalty": 1.3}, {"no_repeat_ngram_size": 2, "repetition_penalty": 1.1},
     {"eos_token_id": [13, 262]}, {"num_beams": 2}],
)  # fmt: skip
def test_greedy_generate_equals_its_own(model, distilgpt2, batch, settings):
    assert torch.equal(
        model.generate(**batch, **settings), distilgpt2.generate(**batch, **settings)
    )


def test_seeded_generate_is_sample_step_by_step_with_each_filter_once(model, batch):
    settings = {"temperature": 0.6, "top_k": 30, "top_p": 0.8, "repetition_penalty": 1.2}
    config = hf.GenerationConfig(do_sample=True, **settings)
    wants = {"return_dict_in_generate": True, "output_logits": True, "output_scores": True}
    result = model.generate(**batch, generation_config=config, seed=4, **wants)
    assert config.do_sample
    start = batch["input_ids"].shape[1]
    for step, (logits, scores) in enumerate(zip(result.logits, result.scores, strict=True)):
        history = result.sequences[:, : start + step].clone()
        history[:, :start][batch["attention_mask"] == 0] = -1
        options = {**settings, "history": history}
        position = batch["attention_mask"].sum(1) + step
        tokens = lc.sample(logits, seed=4, position=position, **options).tokens
        assert tokens.tolist() == result.sequences[:, start + step].tolist()
        expected = lc.probabilities(logits, **options)
        torch.testing.assert_close(scores.softmax(-1), expected, atol=0, rtol=1e-4)


def test_seeds_repeat_and_do_not_depend_on_the_batch(model, batch, tokenizer):
    sampling = {"do_sample": True, "num_return_sequences": 2}
    first = model.generate(**batch, **sampling, seed=[1, 2, 3])
    assert torch.equal(first, model.generate(**batch, **sampling, seed=[1, 2, 3]))
    assert not torch.equal(first[0], first[1])
    ids = tokenizer(PROMPTS[1], return_tensors="pt").input_ids
    alone = model.generate(ids, max_new_tokens=12, do_sample=True, seed=2)
    assert torch.equal(alone[0, -12:], first[2, -12:])
    with pytest.raises(ValueError, match="not beam_sample"):
        model.generate(ids, max_new_tokens=2, do_sample=True, num_beams=2, seed=2)


def test_a_filter_that_lotcast_lacks_still_applies(model, batch):
    wants = {"return_dict_in_generate": True, "output_logits": True}
    result = model.generate(**batch, do_sample=True, top_k=0, typical_p=0.2, seed=1, **wants)
    allowed = hf.TypicalLogitsWarper(0.2)(None, torch.cat(result.logits)).isfinite()
    assert allowed.gather(1, result.sequences[:, -12:].T.reshape(-1, 1)).all()


def test_streaming_and_stop_strings(model, tokenizer):
    streamer = hf.TextIteratorStreamer(tokenizer)
    inputs = tokenizer(PROMPTS[0], return_tensors="pt")
    stop = {"stop_strings": [" the"], "tokenizer": tokenizer, "max_new_tokens": 80}
    ids = model.generate(**inputs, do_sample=True, seed=3, streamer=streamer, **stop)
    assert "".join(streamer) == tokenizer.decode(ids[0])
    assert ids.shape[1] < 80
    assert " the" in tokenizer.decode(ids[0, -1:])


def test_rounding_to_bfloat16_changes_fewer_tokens_than_with_an_inverse_cdf(real):
    exact = real[1].repeat(20, 1)
    rounded, noise = exact.bfloat16(), {"seed": 1, "position": 0}
    race = [lc.sample(z, **noise).tokens for z in (exact, rounded)]
    cdf = [lc.sample_from_probs(lc.probabilities(z), **noise).tokens for z in (exact, rounded)]
    assert (race[0] != race[1]).sum() < 0.4 * (cdf[0] != cdf[1]).sum()


def test_a_trainer_can_score_over_the_kept_set(real):
    logits = real[1]
    draw = lc.sample(logits, temperature=0.8, top_p=0.9, logprobs=0, logprobs_mode="processed")
    mask = lc.kept(logits, temperature=0.8, top_p=0.9)
    scored = lc.score(logits, draw.tokens, allowed=mask, temperature=0.8, logprobs_mode="tempered")
    assert torch.equal(scored, draw.logprobs)
    assert np.all(oracle.unpack(mask.numpy(), 50257)[range(len(logits)), draw.tokens])
