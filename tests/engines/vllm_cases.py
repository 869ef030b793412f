"""The requests that vLLM is given. The prompt repeats itself, so that drafts are accepted."""

MODEL = "distilbert/distilgpt2"
SETTINGS = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 128,
    "max_num_seqs": 24,
    "block_size": 32,
    "kv_cache_memory_bytes": 1 << 27,
}
PROMPT = "The cat sat on the mat. The cat sat on the mat. The cat sat on the mat. The cat"
SAT, ON, THE, MAT = 3332, 319, 262, 2603

GREEDY = {
    "plain": {},
    "no logprobs": {"logprobs": None},
    "own logprob": {"logprobs": 0},
    "all logprobs": {"logprobs": -1, "max_tokens": 1},
    "named": {"logprob_token_ids": [THE, 7, 9], "logprobs": None},
    "prompt": {"prompt_logprobs": 2},
    "repetition": {"repetition_penalty": 1.7},
    "penalties": {"frequency_penalty": 2.0, "presence_penalty": 1.0, "logit_bias": {SAT: 18.0}},
    "bias": {"logit_bias": {SAT: -100.0, 373: 2.5}},
    "allowed": {"allowed_token_ids": [THE, MAT, 11]},
    "bad words": {"bad_words": ["on the mat", "cat sat"]},
    "min tokens": {"min_tokens": 3, "stop_token_ids": [THE, MAT]},
    "stop": {"stop_token_ids": [THE]},
    "grammar": {"regex": " (ran|sat) (under|by) [a-z]+"},
    "grammar and min tokens": {"regex": " sat", "min_tokens": 3},
    "thinking": {"thinking_token_budget": 2},
    "trace": {"trace_decode_token_ids": [SAT, ON, 9, 10, 11, 12]},
}
FILTERED = {
    "temperature": {"temperature": 2.0},
    "top_k": {"temperature": 1.5, "top_k": 7},
    "top_p": {"temperature": 2.0, "top_p": 0.4},
    "min_p": {"temperature": 2.0, "min_p": 0.005, "top_p": 0.9, "repetition_penalty": 1.02},
}
SEEDED = {
    "cold": {"seed": 1, "temperature": 0.9},
    "hot": {"seed": -2, "temperature": 1.6, "top_p": 0.9, "logprobs": 2},
    "top_k": {"seed": 3, "temperature": 1.8, "top_k": 40, "repetition_penalty": 1.01},
    "wide": {"seed": 4, "temperature": 1.5, "top_k": 500, "top_p": 0.9, "min_p": 0.001},
}
