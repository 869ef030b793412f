"""What holds of every row of the table of options, and of the help that is made from it."""

import doctest
import inspect
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest
import threads_as_ranks

import lotcast as lc

Z = np.random.default_rng(0).normal(size=(2, 3, 40)).astype(np.float32)
ARGUMENTS = {
    "sample": (Z[0],),
    "sample_from_probs": (np.abs(Z[0]),),
    "verify": (Z, [[1, 2], [3, 4]]),
    "score": (Z[0], [1, 2, 3]),
    "probabilities": (Z[0],),
    "kept": (Z[0],),
}


def defaults(call):
    parameters = inspect.signature(call).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def as_bytes(result):
    return [f is None or f.tobytes() for f in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_call_takes_the_keywords_that_it_shows_and_has_their_defaults(name):
    call, shown = getattr(lc, name), defaults(getattr(lc, name))
    assert shown == defaults(getattr(lc.Sampler(40), name))
    base = {"seed": 1, "position": 2} if "seed" in shown else {}
    base |= {"history": [0, 1, 1, 5]} if "history" in shown else {}
    plain = call(*ARGUMENTS[name], **base)
    assert as_bytes(call(*ARGUMENTS[name], **shown | base)) == as_bytes(plain)
    for other in {key for known in ARGUMENTS for key in defaults(getattr(lc, known))} - set(shown):
        with pytest.raises(TypeError, match=f"there is no option '{other}'"):
            call(*ARGUMENTS[name], **{other: None})


@pytest.mark.parametrize("name", ARGUMENTS)
def test_help_explains_each_keyword(name):
    for call in (getattr(lc, name), getattr(lc.Sampler, name)):
        text = pydoc.render_doc(call, renderer=pydoc.plaintext)
        assert "**options" not in text
        assert all(re.search(rf"^ +{key}: \w", text, re.MULTILINE) for key in defaults(call))


@pytest.mark.parametrize(
    "name",
    [*ARGUMENTS, "Sampler", "Balancer", "dispatch_probability", "plan_placement", "solve_lp"],
)
def test_the_example_in_help_prints_what_it_says(name):
    text = inspect.getdoc(getattr(lc, name))
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "lotcast": lc}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted > 0 == failed


def test_the_reference_names_every_keyword():
    text = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    for name in ARGUMENTS:
        missing = [key for key in defaults(getattr(lc, name)) if f"`{key}" not in text]
        assert not missing, "no page of docs/ explains these"


def test_a_draws_fields_and_statuses_are_documented_at_run_time():
    assert all("32" in getattr(lc.Draw, field).__doc__ for field in lc.Draw._fields)
    draw = lc.sample([[0, 1], [np.nan, 0], [-np.inf, -np.inf]], check=False)
    assert [lc.Status(code).name for code in draw.status] == ["OK", "NAN", "NOTHING_TO_DRAW"]
    header = (Path(__file__).parents[2] / "include/lotcast/options.h").read_text()
    native = re.findall(r"(\w+) = (\d+),", header.split("enum class Status")[1].split("};")[0])
    assert native == [(status.name.lower(), str(status.value)) for status in lc.Status]


OTHER_VALUES = {
    "temperature": 0.5, "top_k": 3, "top_p": 0.5, "min_p": 0.1, "filter_order": "vllm",
    "seed": 5, "position": 5, "stream": 5, "logprobs": 1, "logprobs_mode": "tempered",
    "allowed": np.ones(80, bool), "allowed_ids": [1, 2], "bias": {1: 2.0}, "history": [1, 3],
    "prompt_length": 1, "repetition_penalty": 1.5, "frequency_penalty": 0.5,
    "presence_penalty": 0.5, "parents": [0, 0], "valid_vocab_size": 70, "bad_token": 0,
    "draft_probs": np.ones((2, 2, 80), np.float32), "history_length": 1, "prompt": [4],
    "output_counts": np.ones(80, np.int32), "prompt_mask": np.ones(3, np.int32),
    "seeded": 0, "rank_ties": "last",
}  # fmt: skip
EACH_RANKS_OWN = {"entropy", "group", "vocab_offset", "device", "out", "check"}
EACH_RANKS_OWN |= {"history_row", "node_offsets"}  # What they point at is compared instead.


@pytest.mark.parametrize("name", sorted(set(defaults(lc.verify)) - EACH_RANKS_OWN))
def test_ranks_notice_when_they_differ_in_any_option(name):
    assert name in OTHER_VALUES, "OTHER_VALUES needs a value of it that is not its default"

    def rank(group):
        options = {"seed": 1, "position": 0, "history": [1, 2], "presence_penalty": 0.1}
        options |= {name: OTHER_VALUES[name]} if group.rank == 1 else {}
        with pytest.raises(ValueError, match="disagree"):
            lc.verify(*ARGUMENTS["verify"], group=group, vocab_offset=40 * group.rank, **options)

    assert threads_as_ranks.run(2, rank)[0] == [None] * 2


@pytest.mark.parametrize("name", sorted(set(defaults(lc.sample)) & set(OTHER_VALUES)))
def test_each_option_alone_gives_the_same_bits_on_shards(name):
    logits = np.random.default_rng(1).normal(size=(400, 80)).astype(np.float32)
    options = {"seed": 1, "position": 0, "history": [1, 2], name: OTHER_VALUES[name]}
    options |= {"logprobs": 1} if name == "logprobs_mode" else {}
    options |= {"seeded": 1} if name == "seeded" else {}
    sharded = lc.distribute(logits, lc.Mesh(4), [lc.Shard(1)])
    assert as_bytes(lc.sample(sharded, **options)) == as_bytes(lc.sample(logits, **options))
