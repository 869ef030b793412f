"""Whatever stock `generate` does, an enabled model does too."""

import copy
import gc
import pickle
import weakref

import numpy as np
import peft
import pytest
import torch
import transformers as hf

from lotcast.transformers import disable, enable

RECORD = {"return_dict_in_generate": True, "output_scores": True}
IDS = torch.tensor([[0, 0, 0, 11, 12], [21, 22, 23, 24, 25]])
PROMPTS = {"input_ids": IDS, "attention_mask": (IDS > 0).long(), "max_new_tokens": 8}
FALLBACK = {"temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), "logprob_threshold": 0.0}


def small(kind, seed=0):
    """Random weights, large enough that no two logits are close."""
    torch.manual_seed(seed)
    sizes = {"vocab_size": 300, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if kind == "encoder-decoder":
        config = hf.T5Config(d_model=32, d_ff=32, num_layers=1, decoder_start_token_id=0, **sizes)
        return hf.T5ForConditionalGeneration(config).eval()
    layers = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1}
    model = hf.LlamaForCausalLM(
        hf.LlamaConfig(num_attention_heads=2, initializer_range=0.3, **layers, **sizes)
    )
    if kind == "wrapped":
        lora = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
        return peft.get_peft_model(model, lora).eval()
    return model.eval()


@pytest.fixture(scope="module")
def whisper():
    return hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def audio(frames, seed=0):
    """Features, and the options that keep their decoding short."""
    features = torch.randn(2, 80, frames, generator=torch.Generator().manual_seed(seed))
    return features, {"max_new_tokens": 5, "language": "en"}


def counted(model, *arguments, **keywords):
    """The result, and how many times the output layer ran."""
    passes = []
    hook = model.get_output_embeddings().register_forward_hook(lambda *_: passes.append(1))
    result = model.generate(*arguments, **keywords)
    hook.remove()
    return result, len(passes)


def assert_like_stock(stock, *arguments, **keywords):
    theirs, passes = counted(stock, *arguments, **keywords, **RECORD)
    ours, our_passes = counted(enable(copy.deepcopy(stock)), *arguments, **keywords, **RECORD)
    assert torch.equal(ours.sequences, theirs.sequences)
    assert our_passes == passes
    assert {type(scores) for scores in ours.scores} == {torch.Tensor}
    torch.testing.assert_close(ours.scores, theirs.scores, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("kind", ["decoder-only", "encoder-decoder", "wrapped"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"repetition_penalty": 1.4, "renormalize_logits": True}, {"num_beams": 2},
     {"no_repeat_ngram_size": 1, "min_new_tokens": 3}, {"use_cache": False},
     {"do_sample": True, "top_k": 1, "temperature": 0.7, "num_return_sequences": 2},
     {"logits_processor": [hf.TemperatureLogitsWarper(2.0), hf.TopKLogitsWarper(3)]},
     {"stopping_criteria": [lambda ids, scores: scores[-1].softmax(-1).amax(-1) < 0.1]}],
)  # fmt: skip
def test_text_scores_and_passes_are_stocks(kind, settings):
    assert_like_stock(small(kind), **PROMPTS, **settings)


@pytest.mark.parametrize("kind", ["decoder-only", "encoder-decoder", "wrapped"])
def test_a_seed_reaches_every_kind_of_model_and_its_scores_are_stocks(kind):
    stock, model = small(kind), enable(small(kind))
    settings = {"do_sample": True, "temperature": 3.0, "top_k": 40, "top_p": 0.9, **PROMPTS}
    draws = [model.generate(**settings, **RECORD, seed=seed) for seed in (1, 1, 2)]
    assert draws[0].sequences.tolist() == draws[1].sequences.tolist() != draws[2].sequences.tolist()
    assert torch.equal(draws[0].scores[0], stock.generate(**settings, **RECORD).scores[0])


def test_whisper_takes_its_features_by_position(whisper):
    features, settings = audio(3000)
    assert_like_stock(whisper, features, **settings)


def test_each_of_whispers_retries_has_its_own_temperature(whisper):
    features, settings = audio(3000)
    model = enable(copy.deepcopy(whisper))
    wants = {**settings, **RECORD, "output_logits": True, "top_k": 0}
    result = model.generate(features[:1], **FALLBACK, **wants, seed=1)
    finite = result.scores[-1].isfinite()
    assert torch.equal(result.scores[-1][finite], result.logits[-1][finite])  # The last is at 1.


def test_whispers_segments_have_noise_of_their_own_whatever_the_batch(whisper):
    features, settings = audio(3000)
    features, mask = features.repeat(1, 1, 2), torch.ones(2, 6000, dtype=torch.int64)
    mask[0, 3000:] = 0  # The first recording leaves the batch after one segment.
    model = enable(copy.deepcopy(whisper))
    timestamps = range(whisper.generation_config.no_timestamps_token_id + 2, 51865)
    settings |= {"temperature": (0.5, 5.0), "logprob_threshold": 0.0, "return_segments": True}
    settings |= {"return_timestamps": True, "suppress_tokens": list(timestamps)}

    def segments(rows, seed):
        result = model.generate(features[rows], attention_mask=mask[rows], seed=seed, **settings)
        return [segment["tokens"].tolist() for segment in result["segments"][-1]]

    first, second = segments([0, 1], [3, 4])
    assert first != second
    assert segments([1], [4]) == [first, second]


def test_an_enabled_assistant_drafts_as_many_tokens_as_stocks():
    target, counts = small("decoder-only"), []
    for assistant in (small("decoder-only"), enable(small("decoder-only"))):
        assistant.generation_config.assistant_confidence_threshold = 0.05
        counts.append(counted(target, IDS[1:], assistant_model=assistant, max_new_tokens=20))
    assert torch.equal(counts[0][0], counts[1][0])
    assert counts[0][1] == counts[1][1] < 8


def test_a_seeded_prompt_has_one_text_as_ids_or_embedded_and_alone_or_padded():
    model = enable(small("decoder-only"))
    settings = {"do_sample": True, "temperature": 3.0, "max_new_tokens": 8}
    embeds, mask = model.get_input_embeddings()(IDS), PROMPTS["attention_mask"]
    expected = model.generate(IDS[:1, 3:], seed=[5], **settings)[0, 2:]
    assert model.generate(inputs_embeds=embeds[:1, 3:], seed=[5], **settings)[0].equal(expected)
    padded = model.generate(inputs_embeds=embeds, attention_mask=mask, seed=[5, 6], **settings)
    assert padded[0].equal(expected)
    with pytest.raises(ValueError, match="one for each of 2 prompts, but has 3"):
        model.generate(**PROMPTS, do_sample=True, seed=np.arange(3))


@pytest.mark.parametrize("value", [-torch.inf, torch.nan])
def test_an_ended_row_with_no_token_left_is_padded(value):
    def constrain(ids, scores):
        scores = scores.clone()
        scores[0] = value if ids.shape[1] > 5 else torch.eye(300)[2]
        return scores

    assert_like_stock(small("decoder-only"), **PROMPTS, logits_processor=[constrain])


def test_continuous_batching_works_and_says_whose_draw_it_is(monkeypatch):
    stock, model = small("decoder-only"), enable(small("decoder-only"))

    def resolve(cb_config, *_, **__):
        cb_config.max_memory_percent = 0.005  # The cache otherwise takes most of the memory.

    batching = "transformers.generation.continuous_batching.initialization"
    monkeypatch.setattr(f"{batching}.resolve_max_memory_percent", resolve)
    paged = {"cache_implementation": "paged", "max_new_tokens": 4}
    with pytest.warns(UserWarning, match="continuous batching draws with transformers' own code"):
        assert model.generate(IDS[1:], **paged).equal(stock.generate(IDS[1:], **paged))
    with pytest.warns(UserWarning, match="not lotcast"):
        assert model.generate_batch([[5, 6]], max_new_tokens=2)
    with pytest.raises(ValueError, match="continuous batching"):
        model.generate(IDS[1:], **paged, do_sample=True, seed=1)
    with pytest.raises(ValueError, match="continuous batching"):
        model.generate_batch([[5, 6]], hf.GenerationConfig(do_sample=True, seed=1))


def test_a_compiled_generate_draws_as_an_eager_one():
    model, settings = enable(small("decoder-only")), {"do_sample": True, "temperature": 3.0}
    compiled = torch.compile(model.generate, backend="eager")
    for seed in (1, None):
        texts = []
        for generate in (model.generate, compiled):
            torch.manual_seed(0)
            texts.append(generate(**PROMPTS, **settings, seed=seed))
        assert torch.equal(*texts)
    with torch._C.DisableTorchFunctionSubclass(), pytest.raises(RuntimeError, match="did not take"):
        model.generate(**PROMPTS, **settings)


def test_a_seed_may_be_in_a_generation_config():
    model, settings = enable(small("decoder-only")), {"do_sample": True, "max_new_tokens": 8}
    config = hf.GenerationConfig(seed=1, **settings)
    expected = model.generate(IDS[1:], seed=1, **settings)
    for _ in range(2):
        assert model.generate(IDS[1:], config).equal(expected)
    with pytest.raises(ValueError, match="not custom_generate"):
        model.generate(IDS[1:], seed=1, custom_generate=hf.GenerationMixin._sample)


def test_an_enabled_model_is_copied_saved_restored_and_freed_as_before(tmp_path):
    model = small("decoder-only")
    own = model.generate = lambda: "its own"
    assert disable(enable(enable(model))).generate is own
    assert type(model) is hf.LlamaForCausalLM
    model = enable(small("decoder-only"))
    expected = model.generate(**PROMPTS, do_sample=True, seed=1)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.generate(**PROMPTS, do_sample=True, seed=1).equal(expected)
    model.save_pretrained(tmp_path)
    assert hf.AutoConfig.from_pretrained(tmp_path).architectures == ["LlamaForCausalLM"]
    gc.disable()
    try:
        alive = weakref.ref(model)
        del model
        assert alive() is None
    finally:
        gc.enable()
    with pytest.raises(TypeError, match="model that can generate"):
        enable(torch.nn.Linear(1, 1))
