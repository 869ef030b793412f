import json
import re
from importlib import resources

import numpy as np
import pytest

import lotcast as lc
from lotcast.cli import check, main

Z = np.float32([[0, 5, 1], [9, 0, 0]])


def test_demo_shows_real_prompts(capsys):
    assert main(["demo", "--seed", "1"]) == 0
    assert "The President of the United\n  likeliest: ' States'" in capsys.readouterr().out
    assert len((resources.files("lotcast") / "data/distilgpt2.npz").read_bytes()) < 10**6


@pytest.mark.parametrize(
    "logits", [Z, Z.astype(">f8"), np.asfortranarray(Z), Z.astype(np.float16), Z[0]]
)
def test_sample_reads_a_file_however_it_was_saved(logits, tmp_path, capsys):
    np.save(tmp_path / "z.npy", logits)
    assert main(["sample", str(tmp_path / "z.npy"), "--temperature", "3", "--seed", "2"]) == 0
    draws = [lc.sample(Z[0], temperature=3, seed=2, position=i).tokens for i in range(8)]
    expected = f"likeliest: 1 97.6%  2 1.8%  0 0.7%\n  draws:     {'  '.join(map(str, draws))}\n"
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "not a whole .npy file"),
        (lambda path: path.write_text("1,2,3\n4,5,6\n"), "not a whole .npy file"),
        (lambda path: (np.save(path, Z), path.write_bytes(path.read_bytes()[:-4])), "not a whole"),
        (lambda path: np.save(path, np.array([{}])), "not a whole .npy file"),
        (lambda path: np.save(path, Z[None]), "of shape [1, 2, 3]"),
        (lambda path: np.save(path, Z.astype(np.int32)), "holds int32"),
        (lambda path: np.save(path, Z * [[1], [np.nan]]), "row 1 has a NaN"),
    ],
)
def test_a_bad_file_is_one_clear_line(write, message, tmp_path, capsys):
    write(tmp_path / "z.npy")
    assert main(["sample", str(tmp_path / "z.npy")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_generate_streams_the_greedy_and_the_seeded_text(distilgpt2, tokenizer, capsys):
    def run(*flags):
        command = ["generate", "The city", "--model", "distilbert/distilgpt2"]
        assert main([*command, "--max-new-tokens", "10", *flags]) == 0
        return capsys.readouterr().out

    ids = distilgpt2.generate(**tokenizer("The city", return_tensors="pt"), max_new_tokens=10)
    assert run("--temperature", "0") == tokenizer.decode(ids[0]) + "\n"
    assert run("--seed", "1") == run("--seed", "1") != run("--seed", "2")


@pytest.mark.heavy
def test_generate_answers_through_a_chat_template_and_names_its_settings(capsys):
    question = "What is the capital of France?"
    command = ["generate", question, "--model", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    assert main([*command, "--max-new-tokens", "9", "--temperature", "0.1", "--seed", "1"]) == 0
    answer, notes = capsys.readouterr()
    assert answer.startswith("The capital of France is Paris")
    assert "chat template, temperature 0.1, top_k 50 (transformers' default), seed 1" in notes
    assert main([*command, "--temperature", "0", "--no-chat-template"]) == 0
    text, notes = capsys.readouterr()
    assert text.startswith(question)
    assert "no chat template, greedy" in notes


def test_info_reports_the_environment(monkeypatch, capsys):
    monkeypatch.setenv("LOTCAST_SIMD", "portable")
    assert main(["info", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["opened"]["simd"] == "portable"
    assert main(["info"]) == 0
    assert "portable    portable" in capsys.readouterr().out


def test_check_passes_and_times_the_cpu(capsys):
    assert main(["check"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert int(re.fullmatch(r"CPU \(\w+, threads=\d+\): pass, (\d+) cases", lines[0])[1]) >= 322
    assert all(" µs " in line for line in lines[1:4])


def test_check_fails_on_a_back_end_that_is_one_bit_off(monkeypatch, capsys):
    def nudge(array):
        return np.nextafter(array, 9, dtype=array.dtype) if array.size == 1500 else array

    monkeypatch.setattr(check, "_backends", lambda: [("CPU", np.asarray), ("GPU 0", nudge)])
    assert main(["check"]) == 1
    printed = capsys.readouterr()
    assert re.search(r"GPU 0: FAIL, \d+ of \d+ cases, from line \d+ of vectors.txt", printed.out)
    assert printed.err == "lotcast: check: GPU 0 did not pass\n"


def test_check_fails_on_each_gpu_that_torch_sees_and_lotcast_cannot_use(torch, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 64)
    monkeypatch.setattr(check, "report", lambda _, put: not isinstance(put, str))
    assert main(["check"]) == 1
    assert "GPU 62 and GPU 63 did not pass" in capsys.readouterr().err
