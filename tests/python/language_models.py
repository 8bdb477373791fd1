"""Small random language models and their tokenizers, as Hugging Face folders and as GGUF files."""

import json

import gguf
import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors, trainers
from tokenizers.models import BPE

TEXTS = [
    "It's the quick brown fox, and WE'LL see what they'Re doing. I'ſ",
    "def f(x):\n\tif x >= 10:\r\n        return {'a': x ** 2}  # twice\n\n\n  }\n",
    "1234567 and 3.14159,  42\t7 \n 8 x2 ½ ٣٤٥٦ Ⅷ",
    "café naïve Ångström cafe\u0301 A\u030a \u212b \u1112\u1161\u11ab q\u0307\u0323",
    "東京は日本の首都です。你好，世界！ 한국어",
    "🙂 👩‍👩‍👧 🇫🇷🙂🙂 a\u00a0b\u0085c\u180ed\u3000 \0 ",
    "system user assistant aaaaaaa <think> <|im_end|><|eot_id|> <|im_",
]
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA3 = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
CHATML_TEMPLATE = (
    r"{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}{% for m in messages %}"
    r"{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    r"{{ '<|im_start|>assistant\n' }}"
)
LLAMA3_TEMPLATE = (
    r"<|begin_of_text|>{% for m in messages %}{{ '<|start_header_id|>' + m.role"
    r" + '<|end_header_id|>\n\n' + m.content + '<|eot_id|>' }}{% endfor %}"
    r"{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def word_splitter(kind):
    byte_level = pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=kind in ("gpt-2", "smollm")
    )
    if kind == "gpt-2":
        return byte_level
    if kind == "smollm":
        return pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level])
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
        + ("{1,3}" if kind == "llama-bpe" else "")
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level])


def train_tokenizer(kind):
    """`kind` is GGUF's name for the pre-tokenizer."""
    tokenizer = Tokenizer(BPE())
    # Merges that cross words show where a word was cut in the wrong place.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=500, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    trained = json.loads(tokenizer.to_str())["model"]
    # No merge makes this word.
    vocabulary = trained["vocab"] | {"Ġbrown": trained["vocab"].get("Ġbrown", 500)}
    merges = [tuple(pair) for pair in trained["merges"]]
    tokenizer = Tokenizer(BPE(vocabulary, merges, ignore_merges=kind == "llama-bpe"))
    tokenizer.pre_tokenizer = word_splitter(kind)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(LLAMA3 if kind == "llama-bpe" else CHATML)
    tokenizer.add_tokens(["<think>"])
    if kind == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if kind == "llama-bpe":
        start = (LLAMA3[0], tokenizer.token_to_id(LLAMA3[0]))
        template = processors.TemplateProcessing(f"{LLAMA3[0]} $A", special_tokens=[start])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def write_gguf(path, architecture, metadata, tensors):
    writer = gguf.GGUFWriter(path, architecture)
    adders = {
        str: writer.add_string,
        int: writer.add_uint32,
        float: writer.add_float32,
        list: writer.add_array,
    }
    for key, value in metadata.items():
        adders[type(value)](key, value)
    for name, (values, raw_dtype) in tensors.items():
        writer.add_tensor(name, values, raw_dtype=raw_dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def vocabulary_metadata(tokenizer, kind):
    tokens = range(tokenizer.get_vocab_size())
    added = {
        token: gguf.TokenType.CONTROL if entry.special else gguf.TokenType.USER_DEFINED
        for token, entry in tokenizer.get_added_tokens_decoder().items()
    }
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": kind,
        "tokenizer.ggml.tokens": [tokenizer.id_to_token(token) for token in tokens],
        "tokenizer.ggml.token_type": [int(added.get(t, gguf.TokenType.NORMAL)) for t in tokens],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
        "tokenizer.ggml.bos_token_id": min(added),
    }


class LanguageModel:
    """Writes itself into a folder, and into model.gguf there."""

    def __init__(self, folder, architecture, kind, **settings):
        self.folder, self.file = folder, folder / "model.gguf"
        self.architecture, self.kind = architecture, kind
        self.tokenizer = train_tokenizer(kind)
        self.template = LLAMA3_TEMPLATE if kind == "llama-bpe" else CHATML_TEMPLATE
        self.config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=512,
            hidden_size=64,
            intermediate_size=96,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=256,
            eos_token_id=None,
            **settings,
        )
        torch.manual_seed(0)
        self.network = transformers.AutoModelForCausalLM.from_config(self.config).eval()
        self.network.requires_grad_(False)
        for name, parameter in self.network.named_parameters():
            parameter.normal_(1.0 if "norm" in name else 0.0, 0.15)
        # With logits of zero, the markers are never the likeliest, so no greedy answer ends early.
        self.network.lm_head.weight[list(self.tokenizer.get_added_tokens_decoder())] = 0
        self.network.save_pretrained(folder)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": self.template}))
        write_gguf(self.file, architecture, self.metadata(), self.tensors())

    def logits(self, tokens):
        return self.network(torch.tensor([tokens])).logits[0]

    def greedy(self, tokens, count):
        tokens = list(tokens)
        for _ in range(count):
            tokens.append(self.logits(tokens)[-1].argmax().item())
        return tokens[-count:]

    def metadata(self):
        config = self.config
        settings = {
            "block_count": config.num_hidden_layers,
            "context_length": config.max_position_embeddings,
            "embedding_length": config.hidden_size,
            "attention.head_count": config.num_attention_heads,
            "attention.head_count_kv": config.num_key_value_heads,
            "attention.key_length": self.network.model.layers[0].self_attn.head_dim,
            "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
            "rope.freq_base": config.rope_parameters["rope_theta"],
        }
        return (
            {f"{self.architecture}.{key}": value for key, value in settings.items()}
            | vocabulary_metadata(self.tokenizer, self.kind)
            | {"tokenizer.chat_template": self.template}
        )

    def tensors(self):
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[self.architecture.upper()], 2)
        frequencies = self.network.model.rotary_emb.inv_freq.numpy()
        half = len(frequencies)
        tensors = {}
        for name, parameter in self.network.named_parameters():
            values = parameter.numpy()
            if self.architecture == "llama" and ("q_proj" in name or "k_proj" in name):
                # In a Llama's file, the channels that turn together are neighbours.
                values = values.reshape(-1, 2, half, 64).swapaxes(1, 2).reshape(-1, 64)
            tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = (values, None)
        if self.config.rope_parameters["rope_type"] == "llama3":
            plain = self.config.rope_parameters["rope_theta"] ** -(np.arange(half) / half)
            tensors["rope_freqs.weight"] = (np.float32(plain / frequencies), None)
        return tensors
