"""examples/chat and its tokenizer, against transformers, tokenizers and gguf."""

import functools
import json
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import gguf
import jinja2
import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from language_models import (
    LLAMA3_ROPE,
    TEXTS,
    LanguageModel,
    train_tokenizer,
    vocabulary_metadata,
    write_gguf,
)

pytestmark = pytest.mark.cpu_only

PROGRAMS = Path(__file__).parents[2] / "build" / "bin"
MODELS = {
    "llama": ("llama", "smollm", {"tie_word_embeddings": True}),
    "llama3": ("llama", "llama-bpe", {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500.0}}),
    "qwen2": ("qwen2", "qwen2", {"tie_word_embeddings": False}),
    "qwen3": ("qwen3", "qwen2", {"tie_word_embeddings": True, "head_dim": 32}),
}
GREEDY = ["--temperature", 0]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @functools.cache
    def make(name):
        architecture, kind, settings = MODELS[name]
        return LanguageModel(tmp_path_factory.mktemp(name), architecture, kind, **settings)

    return make


@pytest.fixture
def model(models):
    return models("llama3")


@pytest.fixture(autouse=True)
def share_kernels(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "chat_kernels"))


def chat(*arguments, typed=""):
    command = [PROGRAMS / "chat", *map(str, arguments)]
    typed = typed.encode(errors="surrogateescape")
    result = subprocess.run(command, input=typed, capture_output=True, timeout=120)
    # Text mode would change the carriage returns that a random model writes.
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def output_of(*arguments, typed=""):
    result = chat(*arguments, typed=typed)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def error_of(*arguments):
    result = chat(*arguments)
    assert result.returncode > 0
    assert result.stdout == ""
    return result.stderr


def probe(mode, argument, inputs):
    command = [PROGRAMS / "chat_probe", mode, str(argument)]
    lines = subprocess.check_output(command, input=json.dumps(inputs), text=True, timeout=120)
    return [json.loads(line) for line in lines.splitlines()]


def without_markers(tokenizer):
    return Tokenizer.from_str(json.dumps(json.loads(tokenizer.to_str()) | {"added_tokens": []}))


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def rendered(model, messages):
    roles = ["user", "assistant"]
    messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(messages)]
    return encode(model.tokenizer, jinja2.Template(model.template).render(messages=messages))


@pytest.mark.parametrize("source", ["folder", "file"])
@pytest.mark.parametrize("name", MODELS)
def test_logits_are_those_of_transformers_and_later_lengths_compile_nothing(
    models, name, source, monkeypatch
):
    monkeypatch.setenv("FRIT_CACHE_DIR", "")
    model = models(name)
    tokens = torch.randint(500, (400,))
    pieces = tokens.split([9, 1, 1, 2, 37, 1, 256, 92, 1])
    logits, compiled = zip(
        *probe("logits", getattr(model, source), [piece.tolist() for piece in pieces]), strict=True
    )
    ends = np.cumsum([len(piece) for piece in pieces]) - 1
    # From a GGUF file the cache is float16.
    tolerance = 2e-4 if source == "folder" else 2e-2
    expected = model.logits(tokens.tolist())[ends]
    torch.testing.assert_close(torch.tensor(logits), expected, atol=tolerance, rtol=0)
    assert compiled[-1] == compiled[1] > 0


def test_a_quantized_file_gives_nearly_the_same_logits(model, tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    tensors = {
        name: (gguf.quants.quantize(values, kind), kind) if values.ndim == 2 else (values, None)
        for name, (values, _) in model.tensors().items()
    }
    write_gguf(tmp_path / "small.gguf", "llama", model.metadata(), tensors)
    tokens = torch.randint(500, (21,)).tolist()
    logits = [
        row for row, _ in probe("logits", tmp_path / "small.gguf", [tokens[:20], tokens[20:]])
    ]
    expected = model.logits(tokens)[-2:]
    assert (torch.tensor(logits) - expected).norm() < 0.05 * expected.norm()


def test_each_format_decodes_to_the_bit(tmp_path):
    scale_offsets = {"Q4_0": [0], "Q5_0": [0], "Q8_0": [0], "Q6_K": [208]}
    scale_offsets |= {name: [0, 2] for name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")}
    generator = np.random.default_rng(0)
    tensors = {}
    for name, offsets in scale_offsets.items():
        kind = gguf.GGMLQuantizationType[name]
        blocks = generator.integers(256, size=(15, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
        # A float16 is finite if one bit of its exponent is clear.
        blocks[:, np.add(offsets, 1)] &= 0xFB
        tensors[name] = (blocks.reshape(5, -1), kind)
    write_gguf(tmp_path / "blocks.gguf", "none", {}, tensors)
    decoded = probe("decode", tmp_path / "blocks.gguf", list(tensors))
    for name, bits in zip(tensors, decoded, strict=True):
        assert bits == gguf.quants.dequantize(*tensors[name]).view(np.uint32).ravel().tolist(), name


@pytest.mark.parametrize("kind", ["gpt-2", "smollm", "llama-bpe", "qwen2"])
def test_tokens_are_those_of_hugging_face(kind, tmp_path):
    tokenizer = train_tokenizer(kind)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    write_gguf(tmp_path / "words.gguf", "none", vocabulary_metadata(tokenizer, kind), {})
    generator = random.Random(0)
    whole = "".join(TEXTS)
    scraps = [whole[at : at + size] for at in range(len(whole)) for size in (1, 3, 8)]
    texts = ["", *TEXTS, *("".join(generator.choices(scraps, k=12)) for _ in range(300))]
    plain = without_markers(tokenizer)
    expected = [[encode(tokenizer, text), encode(plain, text)] for text in texts]
    assert probe("tokens", tmp_path, texts) == expected
    assert probe("tokens", tmp_path / "words.gguf", texts) == expected


@pytest.mark.parametrize("source", ["folder", "file"])
@pytest.mark.parametrize("name", ["llama", "llama3", "qwen2"])
def test_turns_follow_the_template_and_the_user_cannot_type_a_marker(models, name, source):
    model = models(name)
    markers = model.tokenizer.get_added_tokens_decoder()
    typed = "".join(entry.content for entry in markers.values())
    first, second, third = probe("turns", getattr(model, source), ["It's 42", " the fox", typed])
    assert first == rendered(model, ["It's 42"])
    assert first + second == rendered(model, ["It's 42", "", " the fox"])
    assert [t for t in third if t in markers] == [t for t in second if t in markers]
    assert typed in model.tokenizer.decode(third)


def test_raw_text_is_continued_as_in_transformers(model):
    prompt = "The fox<|eot_id|><think>"
    tokens = without_markers(model.tokenizer).encode(prompt).ids
    expected = model.tokenizer.decode(model.greedy(tokens, 12))
    assert output_of(model.folder, prompt, "--raw", "--tokens", 12, *GREEDY) == expected + "\n"


def test_a_conversation_remembers_its_turns(model):
    opening = rendered(model, ["one"])
    first = model.greedy(opening, 5)
    next_turn = rendered(model, ["one", "", "two"])[len(opening) :]
    second = model.greedy(opening + first + next_turn, 5)
    expected = "".join(model.tokenizer.decode(answer) + "\n" for answer in (first, second))
    assert output_of(model.folder, "--tokens", 5, *GREEDY, typed="one\n\ntwo") == expected
    skipping = chat(model.folder, "--tokens", 5, *GREEDY, typed="one\n\udcff\ntwo")
    assert (skipping.stdout, "not valid UTF-8" in skipping.stderr) == (expected, True)


def test_an_answer_stops_at_the_models_ending(model, tmp_path):
    answer = model.greedy(rendered(model, ["one"]), 4)
    shutil.copytree(model.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": answer[3:]}))
    assert output_of(tmp_path, "one", *GREEDY) == model.tokenizer.decode(answer[:3]) + "\n"


def test_a_seed_repeats_an_answer(model):
    answers = [output_of(model.file, "one", "--tokens", 20, "--seed", seed) for seed in (1, 1, 2)]
    assert answers[0] == answers[1] != answers[2]


@pytest.mark.parametrize(
    ("top_p", "shares"),
    [(1, [0.15, 0.5, 0.05, 0.3]), (0.7, [0, 0.625, 0, 0.375]), (0, [0, 1, 0, 0])],
)
def test_draws_follow_the_temperature_and_top_p(top_p, shares):
    logits = (2 * np.log([0.15, 0.5, 0.05, 0.3])).tolist()
    drawn = probe("sample", top_p, [logits] * 4000)
    np.testing.assert_allclose(np.bincount(drawn, minlength=4) / 4000, shares, rtol=0.2)


def test_a_full_context_ends_cleanly(model):
    prompt = rendered(model, ["one"])
    expected = model.tokenizer.decode(model.greedy(prompt, 4)) + "\n"
    options = ["--context", len(prompt) + 3, *GREEDY]
    within_an_answer = chat(model.folder, "one", *options)
    between_turns = chat(model.folder, "--tokens", 4, *options, typed="one\ntwo\n")
    for result in (within_an_answer, between_turns):
        assert (result.returncode, result.stdout) == (0, expected)
        assert "is full" in result.stderr
    assert "Use a larger --context" in error_of(model.folder, "one two three " * 9, *options)


@pytest.mark.parametrize("tokens", [1, 100_000], ids=["waiting", "answering"])
def test_ctrl_c_ends_cleanly(model, tokens):
    options = ["--tokens", tokens, "--context", 100_000, *GREEDY]
    command = [PROGRAMS / "chat", model.file, *map(str, options)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        try:
            process.stdin.write(b"one\n")
            start = process.stdout.readline() if tokens == 1 else process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
        assert (start + process.stdout.read()).decode().endswith("\n")
        assert process.stderr.read() == b""


def test_bench_prints_the_speeds_that_it_is_asked_for(model):
    prompt, decode = r"prompt: [\d.]+ tokens/s\n", r"decode: [\d.]+ tokens/s\n"
    for counts, pattern in {"8,4": prompt + decode, "8,0,3": prompt, "0,8,3": decode}.items():
        assert re.fullmatch(pattern, output_of(model.file, "--bench", counts))


@pytest.mark.parametrize(("name", "context"), [("llama", 33), ("llama3", 300)])
def test_perplexity_scores_the_second_half_of_each_chunk(models, name, context, tmp_path):
    model = models(name)
    text = " ".join(TEXTS * 3)
    (tmp_path / "text").write_bytes(text.encode() + b"\n")
    tokens = without_markers(model.tokenizer).encode(text).ids
    chunks = torch.tensor(tokens).unfold(0, context, context).clone()
    if name == "llama3":
        chunks[:, 0] = tokens[0]
    logits = model.network(chunks).logits[:, context // 2 : -1]
    loss = torch.nn.functional.cross_entropy(logits.mT, chunks[:, context // 2 + 1 :])
    output = output_of(model.folder, "--perplexity", tmp_path / "text", "--context", context)
    assert float(output.removeprefix("perplexity: ")) == pytest.approx(loss.exp().item(), rel=1e-4)


@pytest.mark.parametrize(
    ("architecture", "changes", "named"),
    [
        ("gemma", {}, '"gemma"'),
        ("llama", {"tokenizer.ggml.model": "bert"}, '"bert"'),
        ("llama", {"tokenizer.ggml.pre": "falcon"}, '"falcon"'),
        ("llama", {"tokenizer.ggml.merges": 3}, "tokenizer.ggml.merges"),
        ("llama", {"tokenizer.ggml.token_type": [1]}, "tokenizer.ggml.token_type"),
        ("llama", {"tokenizer.chat_template": "[INST]"}, "--raw"),
    ],
)
def test_a_file_is_refused_by_name(model, tmp_path, architecture, changes, named):
    write_gguf(tmp_path / "other.gguf", architecture, model.metadata() | changes, model.tensors())
    assert named in error_of(tmp_path / "other.gguf", "one")


@pytest.mark.parametrize(
    ("file", "changes", "named"),
    [
        ("config.json", {"model_type": "mistral"}, '"mistral"'),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, '"Unigram"'),
        ("tokenizer.json", {"model": {"byte_fallback": True}}, "byte_fallback"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, '"NFKC"'),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, '"Metaspace"'),
        ("tokenizer.json", {"pre_tokenizer": {"type": "ByteLevel"}}, "add_prefix_space"),
    ],
)
def test_a_folder_is_refused_by_name(model, tmp_path, file, changes, named):
    shutil.copytree(model.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text(json.dumps(json.loads((tmp_path / file).read_text()) | changes))
    assert named in error_of(tmp_path, "one")


@pytest.mark.parametrize(
    "option", ["--temperature=nan", "--top-p=2", "--tokens=-1", "--context=0", "--bench=4"]
)
def test_a_bad_option_is_named(model, option):
    assert option.split("=")[0] in error_of(model.file, option)
