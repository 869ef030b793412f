"""The requests that SGLang is given."""

SETTINGS = {
    "model_path": "distilbert/distilgpt2",
    "device": "cpu",
    "attention_backend": "torch_native",
    "host": "127.0.0.1",
    "dtype": "float32",
    "max_total_tokens": 4096,
    "context_length": 128,
    "mem_fraction_static": 0.5,
    "grammar_backend": "none",
    "disable_overlap_schedule": True,
    "disable_radix_cache": True,
}
PROMPT = [7454, 2402, 257, 640, 11, 612, 373]  # "Once upon a time, there was"

GREEDY = {
    "plain": {},
    "penalties": {"frequency_penalty": 2.0, "presence_penalty": 1.0, "logit_bias": {"257": 12.0}},
    "bias": {"logit_bias": {"257": -100.0}},
    "min tokens": {"min_new_tokens": 3, "stop_token_ids": [1256]},
}
FILTERED = {
    "temperature": {"temperature": 2.0},
    "filters": {"temperature": 0.5, "top_k": 7, "top_p": 0.9, "min_p": 0.1},
    "greedy": {"temperature": 0},
}
SEEDED = {
    "plain": {"sampling_seed": 1},
    "top_p": {"sampling_seed": 2, "temperature": 1.3, "top_p": 0.9},
    "top_k": {"sampling_seed": 3, "top_k": 40, "top_p": 0.9, "min_p": 0.01},
}
