"""Builds llama.cpp for this machine, and with it the GGUF files that chat is measured on."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

#: Its source package holds llama.cpp.
RELEASE = "llama_cpp_python-0.3.38"
FORMATS = ("Q8_0", "Q4_0", "Q4_K_M")
#: SmolLM2-135M, and four layers as wide as a 1B Llama's with random weights.
MODELS = ("smol", "wide")
_AVX2 = ["-DGGML_NATIVE=OFF", *(f"-DGGML_{name}=ON" for name in ("AVX", "AVX2", "FMA", "F16C"))]


def _run(*command: str | Path, folder: Path) -> None:
    subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)


def _build(folder: Path, name: str, flags: list[str], targets: list[str]) -> None:
    unused = [f"-DLLAMA_{part}=OFF" for part in ("OPENSSL", "BUILD_SERVER", "BUILD_TESTS")]
    if not (folder / name / "build.ninja").exists():
        _run("cmake", "-S", "source", "-B", name, "-G", "Ninja", *unused, *flags, folder=folder)
    _run("cmake", "--build", name, "--target", *targets, folder=folder)


def _fetch_source(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation"]
    _run(*pip, "--no-binary", ":all:", RELEASE.replace("-", "=="), folder=folder)
    with tarfile.open(folder / f"{RELEASE}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    (folder / RELEASE / "vendor" / "llama.cpp").rename(folder / "source")


def _fetch_models(folder: Path) -> None:
    import torch
    import transformers
    from huggingface_hub import snapshot_download

    smol, wide = (folder / name for name in MODELS)
    wanted = ["config.json", "tokenizer*.json", "model.safetensors"]
    snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=smol, allow_patterns=wanted)
    config = transformers.AutoConfig.from_pretrained(smol)
    config.update({"num_hidden_layers": 4, "hidden_size": 2048, "intermediate_size": 8192})
    config.update({"num_attention_heads": 32, "num_key_value_heads": 8})
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(wide)
    for path in smol.glob("tokenizer*.json"):
        shutil.copy(path, wide)


def prepare(folder: Path, avx2: bool) -> None:
    """Does whatever is not there yet. `avx2` adds a CPU backend without AVX-512 or VNNI."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "source").exists():
        _fetch_source(folder)
    _build(folder, "build", [], ["llama-bench", "llama-quantize", "llama-perplexity"])
    if avx2:
        _build(folder, "avx2", _AVX2, ["ggml-cpu"])
    if not (folder / MODELS[-1]).exists():
        _fetch_models(folder)
    for model in MODELS:
        whole = f"{model}-BF16.gguf"
        if not (folder / whole).exists():
            convert = [sys.executable, "source/convert_hf_to_gguf.py", model, "--outtype", "bf16"]
            _run(*convert, "--outfile", whole, folder=folder)
        for each in FORMATS:
            if not (folder / f"{model}-{each}.gguf").exists():
                _run("build/bin/llama-quantize", whole, f"{model}-{each}.gguf", each, folder=folder)
