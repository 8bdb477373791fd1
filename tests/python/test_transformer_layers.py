"""The fused ops of `nn.MultiheadAttention` and the encoder layers, in evaluation mode."""

import pytest
import torch
from torch import nn

from support import check, check_call, compile_whole

pytestmark = pytest.mark.cpu_only

BATCH, LENGTH, WIDTH, HEADS = 3, 7, 16, 2


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def evaluating(module):
    for parameter in module.parameters():
        parameter.normal_(std=0.3)
    return module.eval()


def encoder_layer(**settings):
    return evaluating(nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=True, **settings))


def tokens(batch=BATCH, length=LENGTH):
    return torch.randn(batch, length, WIDTH)


def masks(kind):
    """Of the scores and of the keys. Some queries see nothing."""
    causal = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
    padding = torch.arange(LENGTH) >= torch.tensor([[LENGTH], [4], [0]])
    return {
        "none": (None, None),
        "causal": (causal, None),
        "padding": (None, padding),
        "both": (causal, padding),
        "heads": (torch.rand(BATCH * HEADS, LENGTH, LENGTH) < 0.4, None),
        "numbers": (causal * torch.randn(LENGTH, LENGTH), None),
    }[kind]


@pytest.mark.parametrize("kind", ["none", "causal", "padding", "both", "heads", "numbers"])
def test_an_encoder_layer_with_each_mask(kind):
    check(encoder_layer(), tokens(), *masks(kind))


def test_an_encoder_layer_that_normalizes_first():
    layer = encoder_layer(norm_first=True, activation="gelu", layer_norm_eps=0.1)
    check(layer, tokens(LENGTH, BATCH).transpose(0, 1))


@pytest.mark.parametrize("kind", ["none", "padding", "heads"])
def test_the_attention_op_and_its_weights(kind):
    attention = evaluating(nn.MultiheadAttention(WIDTH, HEADS, batch_first=True))
    parameters = list(attention.parameters())

    def attend(x, y, mask, padding):
        merged, mask_type = attention.merge_masks(mask, padding, x)
        op = torch._native_multi_head_attention
        return [
            op(x, y, y, WIDTH, HEADS, *parameters, merged, needs, averages, mask_type)
            for needs, averages in ((True, True), (True, False), (False, True))
        ]

    check(attend, tokens(), tokens(), *masks(kind))


def test_the_attention_module():
    attention = evaluating(nn.MultiheadAttention(WIDTH, HEADS, batch_first=True))

    def attend(x, mask, padding):
        return [attention(x, x, x, padding, needs, mask) for needs in (True, False)]

    causal, padding = masks("both")
    check(attend, tokens(batch=2), causal, padding[:2])


def test_a_mask_does_not_broadcast():
    padding = torch.zeros(1, LENGTH, dtype=torch.bool)
    for layer in encoder_layer(), compile_whole(encoder_layer()):
        with pytest.raises(RuntimeError):
            layer(tokens(), None, padding)


def test_an_encoder_of_any_size():
    encoder = nn.TransformerEncoder(encoder_layer(), 2, enable_nested_tensor=False).eval()
    compiled = compile_whole(encoder, dynamic=True)
    for batch, length in (3, 7), (2, 9), (0, 5):
        padding = torch.arange(length) > torch.arange(batch)[:, None]
        check_call(compiled, encoder, tokens(batch, length), None, padding)


def test_autocast_gives_eagers_dtypes():
    layer, x = encoder_layer(), tokens()
    with torch.autocast("cpu"):
        check(lambda x: (layer(x), layer.self_attn(x, x, x)), x, rtol=0.05, atol=0.05)
