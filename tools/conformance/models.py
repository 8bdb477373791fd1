#!/usr/bin/env python3
"""Runs real models under frit with no fallback, and prints each one's error against eager.

Needs `pip install transformers timm torchvision`. Weights come from the Hugging Face hub.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor

import frit

TOLERANCE = 1e-4
NEW_TOKENS = 12
SENTENCES = ["A compiler fuses small operations into a few large kernels.", "The cat sat."]


@dataclass
class Check:
    model: Any
    run: Callable[[], Tensor]


def tokenize(name: str, sentences: list[str]) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return tokenizer(sentences, padding=len(sentences) > 1, return_tensors="pt")


def generated_logits(model: Any, **inputs: Tensor) -> Tensor:
    """The logits of every step of greedy decoding, so that one different token spoils the rest."""
    result = model.generate(
        **inputs,
        do_sample=False,
        min_new_tokens=NEW_TOKENS,
        max_new_tokens=NEW_TOKENS,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.stack(result.logits)


def minilm() -> Check:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, inputs = transformers.AutoModel.from_pretrained(name), tokenize(name, SENTENCES)
    return Check(model, lambda: model(**inputs).last_hidden_state)


def distilgpt2() -> Check:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return Check(model, lambda: generated_logits(model, **tokenize(name, SENTENCES[:1])))


def t5() -> Check:
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    inputs = tokenize(name, [f"translate English to German: {text}" for text in SENTENCES])
    decoded = tokenize(name, ["Ein Compiler verschmilzt", "Die Katze"]).input_ids
    return Check(model, lambda: model(**inputs, decoder_input_ids=decoded).logits)


def vit() -> Check:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    image = torch.randn(1, 3, 224, 224)
    return Check(model, lambda: model(image).logits)


def whisper() -> Check:
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    spectrogram = torch.randn(1, 80, 3000) / 2
    decoded = torch.tensor([[50258, 50259, 50359, 50363]])  # Transcribe English, with no times.
    return Check(model, lambda: model(spectrogram, decoder_input_ids=decoded).logits)


def resnet18() -> Check:
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    images = torch.randn(2, 3, 224, 224)
    return Check(model, lambda: model(images))


def llama() -> Check:
    config = transformers.AutoConfig.for_model(
        "llama",
        vocab_size=1000,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    model, tokens = transformers.AutoModelForCausalLM.from_config(config), torch.arange(64)
    return Check(model, lambda: model(tokens.view(2, 32)).logits)


def mobilenet_v3() -> Check:
    model, images = torchvision.models.mobilenet_v3_large(), torch.randn(2, 3, 224, 224)
    # Under its initial statistics the signal dies out, and the output hardly depends on the image.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    return Check(model, lambda: model(images))


MODELS = {
    build.__name__: build
    for build in (minilm, distilgpt2, t5, vit, whisper, resnet18, llama, mobilenet_v3)
}


@torch.no_grad()
def matches_eager(name: str) -> bool:
    torch.manual_seed(0)
    torch.compiler.reset()
    check = MODELS[name]()
    check.model.eval()
    want = check.run().double()
    # `generate` calls the model's own forward, which a compiled wrapper would not replace.
    check.model.forward = torch.compile(check.model.forward, backend="frit", fullgraph=True)
    launches, start = frit.stats().kernels_launched, time.perf_counter()
    got = check.run().double()
    seconds, launches = time.perf_counter() - start, frit.stats().kernels_launched - launches
    error = float((got - want).norm() / want.norm())
    passed = error < TOLERANCE and launches > 0
    verdict = "ok" if passed else "FAILED"
    print(f"{name:14} {error:14.1e} {launches:9} {seconds:10.1f} s  {verdict}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)} (default: all)")
    names = parser.parse_args().models or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"no model {', '.join(sorted(unknown))}: choose from {', '.join(MODELS)}")
    os.environ["FRIT_FALLBACK"] = "0"
    transformers.logging.disable_progress_bar()
    print(f"{'model':14} relative error  launches   first call")
    failures = sum(not matches_eager(name) for name in names)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
