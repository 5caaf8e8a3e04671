"""The forward pass of `generate`: its answers, their bits on any ranks, and models it refuses."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from language_models import FAMILIES, Oracle, tiny_file, tiny_model

from bench.language.gguf import CODINGS, floats
from bench.language.models import KINDS

TEXT = (
    "Once upon a time a star fell out of the sky, and the people of the town went to look for it. "
    "They found 12 stones, still warm, in a field that is now a pond."
)
GREEDY = ("--temperature", 0, "--ignore-end")
SPLITS = ["rows", "layers"]
# What llama2.c, by the model's author, expects of stories260K.
STORY = (
    ", there was a little girl named Lily. She loved to play outside in the park. One day, she saw "
    "a big, red ball. She wanted to play with it, but it was too high.\nLily's mom said"
)


def marked(cases, **marks):
    """The cases, of which those listed under a mark's name have that mark."""
    return [
        pytest.param(*case, marks=[getattr(pytest.mark, m) for m in marks if case in marks[m]])
        for case in cases
    ]


def continuation(starling, model, *options, prompt=TEXT, tokens=24, **how):
    job = ("generate", model, "--prompt", prompt, "--tokens", tokens)
    return starling.json(*job, *GREEDY, *options, **how)


def score(starling, model, text, length, *options, **how):
    """Of the `length` tokens of `text`, those after the middle one are scored."""
    (starling.folder / "text.txt").write_text(text)
    job = ("generate", model, "--perplexity", "text.txt", "--context", length)
    return starling.json(*job, *options, **how)


def assert_follows_the_oracle(starling, model, logit_error, perplexity_error):
    """Rounding may decide between two tokens that are almost equally likely, and no more."""
    oracle, report = Oracle(model), continuation(starling, model)
    prompt, chosen = report["prompt_ids"], report["token_ids"]
    logits = oracle.logits(prompt + chosen[:-1])[-len(chosen):]
    assert len(chosen) == 24
    assert (logits.max(axis=1) - logits[range(24), chosen]).max() <= logit_error
    expected = oracle.perplexity(prompt, first=len(prompt) // 2 + 1)
    found = score(starling, model, TEXT, len(prompt))["perplexity"]
    assert found == pytest.approx(expected, rel=perplexity_error)


@pytest.mark.parametrize(
    "family, kind",
    marked(
        [("llama", kind) for kind in KINDS]
        + [(family, kind) for family in list(FAMILIES)[1:] for kind in ("F32", "Q4_K_M")],
        arm=[("llama", "Q4_0"), ("narrow", "Q4_K_M"), ("qwen2", "F32"), ("qwen3", "Q4_K_M")],
        sanitized=[("llama", "BF16"), ("llama", "Q5_K"), ("llama3", "Q4_K_M")],
    ),
)
def test_every_family_and_type_agrees_with_numpy(starling, tmp_path, family, kind):
    # Activations of eight bits move a logit by up to 0.2, in llama.cpp too. Logits spread by 1.
    errors = (0.25, 0.015) if kind.startswith("Q") else (0.01, 0.001)
    assert_follows_the_oracle(starling, tiny_model(tmp_path, family, kind), *errors)


def test_a_context_stretched_by_yarn_agrees_with_numpy(starling, tmp_path):
    file = tiny_file("qwen2", rope_scale=4, context=2048)
    file.keys["qwen2.rope.scaling.type"] = "yarn"
    file.keys["qwen2.rope.scaling.original_context_length"] = 512
    file.keys["qwen2.rope.scaling.attn_factor"] = 0.878
    assert_follows_the_oracle(starling, file.write(tmp_path / "yarn.gguf"), 0.01, 0.001)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    "family, kind, ranks, threads",
    marked(
        [
            ("llama", "Q4_K_M", 2, 1),
            ("llama3", "Q4_0", 3, 2),
            ("narrow", "Q5_1", 3, 1),
            ("qwen3", "F16", 4, 1),
            ("qwen2", "Q8_0", 5, 1),  # has 3 layers and 4 heads, which share their keys
        ],
        arm=[("narrow", "Q5_1", 3, 1)],
        sanitized=[("qwen2", "Q8_0", 5, 1)],
    ),
)
def test_logits_are_the_same_on_any_ranks(starling, tmp_path, family, kind, ranks, threads, split):
    model = tiny_model(tmp_path, family, kind).name
    alone = continuation(starling, model, "--threads", 1, tokens=6)
    options = ("--threads", threads, "--split", split, "--cache-size", 0)
    spread = continuation(starling, model, *options, tokens=6, ranks=ranks, hidden=True)
    assert split in spread["split"]  # with more ranks than layers, it is "rows and layers"
    assert (spread["checksum"], spread["token_ids"]) == (alone["checksum"], alone["token_ids"])


@pytest.mark.parametrize("split", ["auto", *SPLITS])
def test_perplexity_is_the_same_on_any_ranks(starling, tmp_path, split):
    model = tiny_model(tmp_path, "qwen3", "Q4_K_M")
    alone = score(starling, model, TEXT * 3, 100)
    spread = score(starling, model, TEXT * 3, 100, "--split", split, ranks=3)
    assert alone["chunks"] > 1 and spread["split"] in SPLITS
    assert (spread["checksum"], spread["perplexity"]) == (alone["checksum"], alone["perplexity"])


def test_perplexity_keeps_its_chunks_within_a_sliding_window(starling, tmp_path):
    file = tiny_file()
    file.keys["llama.attention.sliding_window"] = 40
    (starling.folder / "text.txt").write_text(TEXT * 3)
    report = starling.json("generate", file.write(tmp_path / "m.gguf"), "--perplexity", "text.txt")
    assert report["chunk_tokens"] == 40


@pytest.mark.parametrize("family, kind", [("llama", "Q6_K"), ("narrow", "Q4_0"), ("qwen2", "F32")])
def test_logits_are_the_same_on_any_threads(starling, tmp_path, family, kind):
    model = tiny_model(tmp_path, family, kind)
    reports = [continuation(starling, model, "--threads", n, tokens=4) for n in (1, 2, 3, 7)]
    assert len({report["checksum"] for report in reports}) == 1


def test_the_checksum_notices_one_weight(starling, tmp_path):
    file, checksums = tiny_file(), set()
    for first in (1, 1.0001):
        file.tensors["blk.2.ffn_norm.weight"] = floats(np.array([first] + [1] * 255))
        checksums.add(continuation(starling, file.write(tmp_path / "m.gguf"), tokens=2)["checksum"])
    assert len(checksums) == 2


def model_of_letters(folder, family, kind):
    """It writes only a to z, so what it writes is read back as the same tokens."""
    file = tiny_file(family, kind, tokenizer="gpt-2", tied=False)
    output = file.tensors["output.weight"]
    rows = np.frombuffer(b"".join(piece.tobytes() for piece in output.pieces()), "u1")
    is_letter = np.isin(range(output.shape[0]), range(ord("a"), ord("z") + 1))
    rows = rows.reshape(output.shape[0], -1) * is_letter[:, None]
    file.tensors["output.weight"] = replace(output, pieces=lambda: [rows])
    return file.write(folder / "letters.gguf")


@pytest.mark.parametrize(
    "family, kind",
    marked(
        [("llama", kind) for kind in CODINGS] + [("qwen2", "Q4_K_M"), ("qwen3", "Q4_K_M")],
        arm=[("llama", "Q4_0"), ("qwen3", "Q4_K_M")],
    ),
)
def test_a_text_read_at_once_has_the_logits_of_token_by_token(starling, tmp_path, family, kind):
    model, prompt = model_of_letters(tmp_path, family, kind), "starlings" * 5
    written = continuation(starling, model, prompt=prompt, tokens=len(prompt) - 2)
    text = prompt + written["text"]
    assert list(text.encode()) == written["prompt_ids"] + written["token_ids"]
    assert score(starling, model, text, len(text))["checksum"] == written["checksum"]


@pytest.mark.parametrize(
    "name, ranks",
    marked(
        [("stories260K", 1), ("stories260K", 3), ("stories260K-pad192-Q8_0", 1)],
        arm=[("stories260K", 1)],
    ),
)
def test_a_trained_model_tells_its_known_story(starling, shared, name, ranks):
    model = shared / f"data/language/{name}.gguf"
    report = continuation(starling, model, prompt="Once upon a time", tokens=70, ranks=ranks)
    assert report["text"].startswith(STORY)


def test_a_trained_model_of_four_bits_agrees_with_numpy(starling, shared):
    model = shared / "data/language/stories260K-pad192-Q4_0.gguf"
    assert_follows_the_oracle(starling, model, 0.25, 0.015)


@pytest.fixture
def smollm2():
    if "STARLING_SMOLLM2" not in os.environ:
        pytest.skip("set STARLING_SMOLLM2 to a GGUF file of SmolLM2-135M-Instruct")
    return Path(os.environ["STARLING_SMOLLM2"]).resolve()


def test_smollm2_agrees_with_numpy(starling, smollm2):
    assert_follows_the_oracle(starling, smollm2, 0.5, 0.05)


@pytest.mark.parametrize("split", SPLITS)
def test_smollm2_knows_the_same_on_any_ranks(starling, smollm2, split):
    question = {"prompt": "The capital of France is", "tokens": 4}
    alone = continuation(starling, smollm2, **question)
    spread = continuation(starling, smollm2, "--split", split, **question, ranks=4)
    assert "Paris" in alone["text"]
    assert spread["checksum"] == alone["checksum"]


def refusal(starling, file, *options, **how):
    file.write(starling.folder / "damaged.gguf")
    job = ("generate", "damaged.gguf", "--prompt", "the star", "--cache-size", 0, "--quiet")
    return starling.error(*job, *options, **how)


def changed(entries, name, value):
    """None takes the entry away."""
    entries[name] = value
    return {name: value for name, value in entries.items() if value is not None}


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("general.architecture", "mamba", "mamba"),
        ("general.architecture", None, "architecture"),
        ("llama.expert_count", 8, "experts"),
        ("llama.block_count", None, "block_count"),
        ("llama.block_count", 0, "block_count"),
        ("llama.block_count", 2, "blk.2"),
        ("llama.block_count", 4, "blk.3"),
        ("llama.block_count", 4_000_000_000, "block_count"),
        ("llama.block_count", "three", "block_count"),
        ("llama.embedding_length", 0, "embedding_length"),
        ("llama.embedding_length", np.uint64(1 << 62), "embedding_length"),
        ("llama.feed_forward_length", 0, "feed_forward_length"),
        ("llama.context_length", 0, "context_length"),
        ("llama.attention.head_count", 0, "head_count"),
        ("llama.attention.head_count", np.int32(-8), "head_count"),
        ("llama.attention.head_count", 512, "llama.attention"),
        ("llama.attention.head_count_kv", 0, "head_count_kv"),
        ("llama.attention.head_count_kv", 4, "heads"),
        ("llama.attention.key_length", 0, "key_length"),
        ("llama.attention.layer_norm_rms_epsilon", -1.0, "epsilon"),
        ("llama.attention.layer_norm_rms_epsilon", np.nan, "epsilon"),
        ("llama.rope.freq_base", 0.0, "freq_base"),
        ("llama.rope.dimension_count", 1000, "dimension_count"),
        ("llama.rope.scaling.type", "longrope", "longrope"),
    ],
)
def test_a_bad_setting_is_named(starling, key, value, cause):
    file = tiny_file("narrow", "Q4_0")
    message = refusal(starling, replace(file, keys=changed(file.keys, key, value)))
    assert "damaged.gguf" in message and cause in message


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "family, name, shape",
    [
        ("llama", "token_embd.weight", None),
        ("llama", "token_embd.weight", (397, 128)),
        ("llama", "output.weight", (396, 256)),
        ("llama", "output_norm.weight", None),
        ("llama", "blk.2.ffn_down.weight", None),
        ("llama", "blk.2.ffn_down.weight", (512, 256)),
        ("llama", "blk.1.attn_k.weight", (256, 256)),
        ("llama", "blk.0.attn_norm.weight", (255,)),
        ("llama", "blk.0.ffn_gate_exps.weight", (2, 512, 256)),
        ("llama3", "rope_freqs.weight", (3,)),
        ("qwen2", "blk.1.attn_v.bias", (63,)),
        ("qwen3", "blk.1.attn_q_norm.weight", None),
    ],
)
def test_a_missing_misshapen_or_unknown_tensor_is_named(starling, family, name, shape):
    file = tiny_file(family, "Q4_0")
    tensors = changed(file.tensors, name, shape and floats(np.ones(shape)))
    message = refusal(starling, replace(file, tensors=tensors))
    assert "damaged.gguf" in message and name in message


def with_nan(file, name):
    """Two bytes of 255 are NaN as a half, as a block's scale, and as the top of a float."""
    tensor = file.tensors[name]
    content = np.frombuffer(b"".join(piece.tobytes() for piece in tensor.pieces()), "u1").copy()
    content[-tensor.coding.block_bytes:] = 255
    file.tensors[name] = replace(tensor, pieces=lambda: [content])
    return file


@pytest.mark.parametrize(
    "kind, name",
    marked(
        [
            ("F32", "blk.0.attn_q.weight"),
            ("F16", "output.weight"),
            ("Q4_0", "blk.0.attn_k.weight"),
            ("Q4_0", "blk.1.attn_norm.weight"),
            ("Q4_K", "blk.1.ffn_gate.weight"),
            ("Q8_0", "blk.2.ffn_down.weight"),
        ],
        arm=[("Q4_0", "blk.0.attn_k.weight"), ("Q4_K", "blk.1.ffn_gate.weight")],
    ),
)
def test_a_weight_that_is_no_number_gives_no_text(starling, kind, name):
    assert "damaged" in refusal(starling, with_nan(tiny_file(kind=kind), name))


@pytest.mark.parametrize("split", SPLITS)
def test_a_damaged_model_ends_all_ranks(starling, split):
    how = {"ranks": 3, "hidden": True}
    file = with_nan(tiny_file(kind="Q4_0"), "blk.2.ffn_up.weight")
    assert "damaged" in refusal(starling, file, "--split", split, **how)
    del file.tensors["blk.2.ffn_up.weight"]
    assert "blk.2.ffn_up.weight" in refusal(starling, file, "--split", split, **how)
