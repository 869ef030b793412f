"""Small rows that other samplers got wrong: logits, options, and each token's probability."""

import numpy as np

INF = np.inf
DISTRIBUTIONS = [
    ([0] * 100, {"top_k": 64}, dict.fromkeys(range(64), 1 / 64)),
    ([0] * 700, {"top_k": 300}, dict.fromkeys(range(300), 1 / 300)),
    ([1, 7, 7, 2], {"temperature": 0}, {1: 1}),
    ([1, 7, 7, 2], {"top_k": 1}, {1: 1}),
    ([-0.0, 0.0], {"temperature": 0}, {0: 1}),
    ([3, 2, 2, 2, 0], {"top_k": 2}, {0: 0.7310586, 1: 0.2689414}),
    ([1] * 4, {"top_p": 0.5}, {0: 0.5, 1: 0.5}),
    ([1] * 10, {"top_p": 0.8}, dict.fromkeys(range(8), 1 / 8)),
    ([1] * 11, {"top_p": 0.8, "top_k": 10}, dict.fromkeys(range(8), 1 / 8)),
    ([1, 3, 2], {"top_p": 0}, {1: 1}),
    ([1, 3, 2], {"top_p": 1e-30}, {1: 1}),
    ([20, 21], {"temperature": 1e-4}, {1: 1}),
    ([20, 21], {"temperature": 1e-38}, {1: 1}),
    ([21, 21], {"temperature": 1e-45}, {0: 0.5, 1: 0.5}),
    ([-3e38, 3e38], {"temperature": 3e38}, {0: 0.1192029, 1: 0.8807971}),
    ([-INF, 0, -INF], {}, {1: 1}),
    ([INF, 5, -INF, INF], {}, {0: 0.5, 3: 0.5}),
    ([INF, 1], {"bias": {0: -INF}}, {1: 1}),
    (np.log([0.4, 0.3, 0.2, 0.1]), {"top_k": 2, "top_p": 0.5}, {0: 1}),
    (
        np.log([0.4, 0.3, 0.2, 0.1]),
        {"top_k": 2, "top_p": 0.5, "filter_order": "sglang"},
        {0: 4 / 7, 1: 3 / 7},
    ),
    (np.log([0.5, 0.3, 0.1, 0.1]), {"min_p": 0.4, "top_p": 0.6}, {0: 5 / 8, 1: 3 / 8}),
    (
        np.log([0.5, 0.3, 0.1, 0.1]),
        {"min_p": 0.4, "top_p": 0.6, "filter_order": "vllm"},
        {0: 1},
    ),
    (np.log([0.6, 0.3, 0.1]), {"temperature": 0.5, "top_p": 0.7}, {0: 1}),
    (
        np.log([0.6, 0.3, 0.1]),
        {"temperature": 0.5, "top_p": 0.7, "filter_order": "llama.cpp"},
        {0: 0.8, 1: 0.2},
    ),
    (
        [0.5, -0.75],
        {"history": [0], "repetition_penalty": 2, "frequency_penalty": 1},
        {0: 0.5, 1: 0.5},
    ),
]


def spread(z, width):
    """The row, lengthened with -inf so that it takes the vector paths."""
    return np.pad(np.float32(z), (0, max(width - len(z), 0)), constant_values=-INF)
