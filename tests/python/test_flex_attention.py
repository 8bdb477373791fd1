"""`flex_attention`, against eager's and against the meaning of a `BlockMask`."""

import pytest
import torch
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
)
from torch.nn.functional import scaled_dot_product_attention

import frit
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def operands(queries=40, keys=56, batch=2, heads=4, key_heads=4, dtype=torch.float32):
    shapes = (heads, queries, 8), (key_heads, keys, 8), (key_heads, keys, 12)
    return [torch.randn(batch, *shape, dtype=dtype) for shape in shapes]


def mask_of(mask_mod, queries=40, keys=56, batch=None, heads=None, block=16):
    device = torch.empty(0).device
    return create_block_mask(mask_mod, batch, heads, queries, keys, device, BLOCK_SIZE=block)


def window(b, h, i, j):
    return (i >= j) & (i - j < 20)


def test_plain_attention_has_the_layout_of_its_query():
    q, k, v = operands()
    check(flex_attention, q, k, v)
    check(flex_attention, q.permute(2, 0, 1, 3).contiguous().permute(1, 2, 0, 3), k, v)


def test_score_mods_see_positions_and_captured_tensors():
    def attend(q, k, v, slopes, table, cap):
        def modify(score, b, h, i, j):
            score = score + slopes[h] * (j - i) + table[b][i - j] + table[0, 1]
            return cap * torch.tanh(score / cap)

        return flex_attention(q, k, v, modify, scale=0.4)

    check(attend, *operands(), torch.rand(4), torch.randn(2, 96), torch.tensor(5.0))


def test_a_document_mask_follows_its_tensor():
    def attend(q, k, v, documents):
        def is_visible(b, h, i, j):
            return (documents[b, i] == documents[b, j]) & (j <= i + h)

        return flex_attention(q, k, v, block_mask=mask_of(is_visible, batch=2, heads=4))

    compiled = compile_whole(attend)
    for _ in range(2):
        check_call(compiled, attend, *operands(), torch.randint(3, (2, 56)).sort()[0])


def test_heads_and_samples_share_keys():
    mask = mask_of(lambda b, h, i, j: j <= i + 3 * h + b, batch=2, heads=6)
    q, k, v = operands(heads=6, key_heads=2)
    check(lambda *qkv: flex_attention(*qkv, block_mask=mask, enable_gqa=True), q, k[:1], v[:1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_query_that_sees_nothing_has_no_output_and_no_weight(dtype):
    mask = mask_of(lambda b, h, i, j: j < i - 17)

    def attend(q, k, v):
        def hide(score, b, h, i, j):
            return torch.where(i == 30, -torch.inf, score)

        output, more = flex_attention(q, k, v, hide, mask, return_aux=AuxRequest(lse=True))
        return output, more.lse

    check(attend, *operands(dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_floats_round_once(dtype):
    mask, inputs = mask_of(window), operands(dtype=dtype)

    def attend(q, k, v):
        return flex_attention(q, k, v, lambda score, *_: score * 1.01, mask)

    want = attend(*(x.float() for x in inputs)).to(dtype)
    torch.testing.assert_close(compile_whole(attend)(*inputs), want)
    with torch.autocast(want.device.type, dtype):
        torch.testing.assert_close(compile_whole(attend)(*(x.float() for x in inputs)), want)


def test_captured_tensors_have_gradients():
    mask = mask_of(lambda b, h, i, j: j < i - 3)

    def attend(q, k, v, bias, gains):
        def modify(score, b, h, i, j):
            return score * gains[h] + bias[i - j] * gains[0]

        output, more = flex_attention(q, k, v, modify, mask, return_aux=AuxRequest(lse=True))
        return output, more.lse

    check(attend, *operands(), leaf(96), leaf(4), rtol=1e-4, atol=1e-4)


def test_a_block_that_is_not_listed_is_hidden():
    counts = torch.tensor([[[1, 0, 2]], [[2, 1, 1]]], dtype=torch.int32)
    blocks = torch.tensor([[2, 99, -7, 0], [1, 1, 1, 1], [3, 0, 2, 1]], dtype=torch.int32)
    blocks = torch.stack([blocks, blocks.flip(0).clamp(0, 3)]).unsqueeze(1)
    full = torch.tensor([[[1, 0, 0]]] * 2, dtype=torch.int32), torch.ones_like(blocks)
    mask = BlockMask.from_kv_blocks(
        counts, blocks, *full, (16, 15), lambda b, h, i, j: (j % 2 == 0) | (j // 15 == 1), (40, 56)
    )
    listed = torch.tensor(
        [[[0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 0, 1]], [[1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]]]
    )
    i, j = torch.arange(40)[:, None], torch.arange(56)
    is_visible = listed.bool()[:, None, i // 16, j // 15] & mask.mask_mod(0, 0, i, j)
    inputs = operands()
    got = compile_whole(flex_attention)(*inputs, block_mask=mask)
    torch.testing.assert_close(got, scaled_dot_product_attention(*inputs, is_visible))


def test_one_program_serves_all_lengths():
    compiled = compile_whole(flex_attention, dynamic=True)
    counts = []
    for batch, queries, keys in (3, 70, 90), (2, 40, 56), (5, 33, 100):
        mask, inputs = mask_of(window, queries, keys), operands(queries, keys, batch)
        torch.testing.assert_close(
            compiled(*inputs, block_mask=mask), flex_attention(*inputs, block_mask=mask)
        )
        counts.append(frit.stats().kernels_compiled)
    assert counts[0] == counts[-1]


@pytest.mark.cpu_only
def test_a_long_window_stores_neither_scores_nor_mask():
    length = 4096
    mask = mask_of(window, length, length, block=128)
    q, k, v = operands(length, length, batch=1, heads=2, key_heads=2)
    got = compile_whole(flex_attention)(q, k, v, block_mask=mask)
    assert frit.stats().arena_bytes < length * length // 4
    is_visible = window(0, 0, torch.arange(length)[:, None], torch.arange(length))
    torch.testing.assert_close(got, scaled_dot_product_attention(q, k, v, is_visible))
