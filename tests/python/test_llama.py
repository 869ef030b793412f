"""Runs the C++ programs that need libllama."""

import json
import os
import subprocess
from pathlib import Path

import gguf
import pytest

BUILD = Path(__file__).parents[2] / "build" / "dev"
pytestmark = pytest.mark.skipif(
    not (BUILD / "tests/cpp/llama_test").exists(), reason="llama.cpp needs micromamba"
)
LAYERS = {
    "wte": "token_embd", "wpe": "position_embd", "ln_f": "output_norm", "ln_1": "attn_norm",
    "ln_2": "ffn_norm", "attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output",
    "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
}  # fmt: skip


def write_gguf(path, model, tokenizer):
    config, writer = model.config, gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(config.eos_token_id)
    for name, weights in model.transformer.named_parameters():
        *layer, kind = name.split(".")
        block, layer = (f"blk.{layer[1]}.", layer[2:]) if layer[0] == "h" else ("", layer)
        weights = weights.T if block and weights.ndim == 2 else weights
        writer.add_tensor(f"{block}{LAYERS['.'.join(layer)]}.{kind}", weights.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_the_adapter_and_filter_order_against_libllama(real, tmp_path):
    real[1].numpy().tofile(tmp_path / "logits")
    environment = {**os.environ, "LOTCAST_TEST_LOGITS": str(tmp_path / "logits")}
    subprocess.run([BUILD / "tests/cpp/llama_test"], env=environment, check=True, timeout=300)


def test_the_example_writes_the_greedy_text(distilgpt2, tokenizer, tmp_path):
    prompt, path = "The President of the United", tmp_path / "model.gguf"
    write_gguf(path, distilgpt2, tokenizer)
    command = [BUILD / "examples/llama_generate", path, prompt, "0"]
    text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    path.unlink()
    ids = distilgpt2.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=6)
    assert text.startswith(tokenizer.decode(ids[0]))
