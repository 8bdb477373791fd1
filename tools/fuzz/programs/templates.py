"""The lines that programs are made of."""

# `a` is any tensor, and `b` and `c` are others that may suit it. `d` and `e` are axes of `a`, `n`
# is the size of `d`, `i` and `k` are a start and a length on it, and `at` indexes up to it. `s` is
# 1 or 2.
VIEWS = (
    "{a}.transpose({d}, {e})",
    "{a}.movedim({d}, {e})",
    "{a}.narrow({d}, {i}, {k})",
    "{a}[{at}{i}::2]",
    "{a}.select({d}, {i})",
    "{a}.unsqueeze({d})",
    "{a}.flatten({d})",
    "{a}.unflatten({d}, ({k}, -1))",
    "{a}.unflatten({d}, (-1, 2))",
    "{a}.diagonal(0, {d}, {e})",
    "{a}.chunk(2, {d})[-1]",
    "{a}.unsafe_chunk(2, {d})[0]",
    "{a}.unsqueeze(0).expand(3, *{a}.shape)",
    "{a}.detach()",
    "{a}.contiguous()",
)
VALUES = (
    "{a} + {b}",
    "{a} * {b}",
    "{a} - {b} * {c}",
    "{a} / ({b} * {b} + 1)",
    "torch.maximum({a}, {b})",
    "torch.where({b} > 0.37, {a}, {c})",
    "{a}.masked_fill({b} < -0.21, 0.5)",
    "{a} * ({b} > 0.13).long().cumsum(-1)",
    "{a}.tanh()",
    "{a}.sin()",
    "F.gelu({a})",
    "({a} - 0.11).relu()",
    "{a}.clone()",
    "{a}.double().to(real, copy=True)",
    "{a}.sum({d})",
    "{a}.mean({d}, keepdim=True)",
    "{a} - {a}.amax({d}, keepdim=True)",
    "{a}.logsumexp({d})",
    "{a}.softmax({d})",
    "{a}.cumsum({d})",
    "{a}.sort(dim={d}, stable=True)[0]",
    "{a}.flip({d})",
    "{a}.roll({i}, {d})",
    "{a}.tril({i})",
    "{a}.repeat_interleave(2, {d})",
    "{a}.unfold({d}, {k}, 2).mean(-1)",
    "{a}.index_select({d}, torch.arange({k}) * 7 % {n})",
    "{a}.index_add({d}, torch.arange({n}) // 2, {b})",
    "torch.cat([{a}, {b}], {d})",
    "torch.stack([{a}, {b}], {d})",
    "F.pad({a}, (1, 2))",
    "{a} @ {b} / 4",
    "{a} @ {b}.mT / 4",
    "{a}.mT @ {b} / 4",
    "({a} @ {b}.mT / 4).softmax(-1) @ {c}",
    "F.avg_pool2d({a}, 3, 1, 1)",
    "F.max_pool1d({a}, 3, 2, 1)",
    "F.conv1d({a}, {b}[..., :3], padding=1) / 4",
    "F.conv2d({a}, {b}[..., :3, :3].reshape(-1, 1, 3, 3), padding=1, groups={a}.shape[-3])",
)
# These square their operands, or leave it open which terms with a factor of zero they skip.
FINITE_VALUES = (
    "{a}.var({d}, correction=0, keepdim=True)",
    "F.layer_norm({a}, {a}.shape[-1:], eps=0.1)",
    "F.scaled_dot_product_attention({a}, {b}, {c}, is_causal=True)",
)
# `w(...)` stands for a new parameter of that shape, and `m` is a number of channels.
LAYERS = (
    "F.linear({a}, w({m}, {a}.size(-1)), w({m}))",
    "F.silu({a} @ w({a}.size(-1), {m})) @ w({m}, {a}.size(-1))",
    "F.conv2d({a}, w({m}, {a}.size(-3), 3, 3), w({m}), padding=1)",
    "F.conv2d({a}, w({m}, {a}.size(-3), 3, 3), stride={s}, dilation=3 - {s})",
    "F.conv2d({a}, w({m}, {a}.size(-3), 1, 1), stride={s})",
    "F.conv2d({a}, w({a}.size(-3), 1, 5, 5), stride={s}, padding=2, groups={a}.size(-3))",
    "F.conv1d({a}, w(2 * {m}, {a}.size(-2) // 2, 4), padding=3, groups=2)",
    "F.conv_transpose2d({a}, w({a}.size(-3), 4, 3, 2), stride={s})",
    "F.batch_norm({a}, w({a}.size(1)).detach(), w({a}.size(1)).detach().exp(), w({a}.size(1)))",
    "F.adaptive_avg_pool2d({a}, {s})",
    "{a} + F.embedding(torch.arange({a}.size(-2)) * 3 % {m}, w({m}, {a}.size(-1)))",
    "F.cross_entropy({a}.flatten(0, -2), torch.arange({a}[..., 0].numel()) % {a}.size(-1))",
    "attend({a}, {a} @ w({a}.size(-1), {a}.size(-1)), {a}.cos(), {i})",
)
FINITE_LAYERS = (
    "F.batch_norm({a}, None, None, w({a}.size(1)), w({a}.size(1)), training=True, eps=0.1)",
    "F.group_norm({a}, {s}, w({a}.size(1)), eps=0.1)",
    "F.rms_norm({a}, {a}.shape[-1:], w({a}.size(-1)), eps=0.1)",
    "F.interpolate({a}, scale_factor=1.5, mode='bilinear')",
    "F.scaled_dot_product_attention({a}, {a} * w({a}.size(-1)), {a}.sin(), is_causal={s} == 1)",
)
MUTATIONS = (
    "{a}.add_({b})",
    "{a}.mul_(0.5).sub_({b}, alpha=0.25)",
    "{a}.addcmul_({b}, {c}, value=0.5)",
    "{a}.copy_({b})",
    "{a}.copy_({a}.flip({d}))",
    "{a}.sub_({a}.mean({d}, keepdim=True))",
    "{a}.tanh_()",
    "torch._foreach_add_([{a}, {b}], [{b}, {a}], alpha=0.5)",
    "torch._foreach_mul_([{a}, {a}[{at}{i}:]], 0.75)",
    "{a}.masked_fill_({b} > 0.37, 0.25)",
    "{a}.index_add_({d}, torch.arange({n}) // 2, {b})",
    "{a}[{at}{i}] = 0.75",
    "{a}[{at}1:] = {a}[{at}:-1] * 0.5",
    "{a}[{at}{i}::2] += 1",
    "{a}[{at}torch.arange({k}) + {i}] *= 0.5",
)
# Some elements of `a` have a weight of zero, or nearly zero, beside others that have not.
BESIDE_OUTLIERS = (
    "F.conv2d({a}, w(48, {a}.size(-3), 3, 3).relu(), padding=1)",
    "F.conv2d({a}.abs(), w(64, {a}.size(-3), 3, 3).detach().relu(), padding={s} - 1)",
    "{a} @ w({a}.size(-1), {m}).relu()",
    "(w({m}, {a}.size(-2)).sign() * 40.5).softmax(-1) @ {a}",
    "(w({m}, 8) @ w({a}.size(-2), 8).T * 60).softmax(-1) @ {a}",
    "causal(w({a}.size(-2), 8), w({a}.size(-2), 8), {a})",
    "causal({a}, {a}.tanh(), w({a}.size(-2), 16))",
    "attend(w({a}.size(-2), 8), w({a}.size(-2), 8), {a}, {i})",
    "(w({a}.size(-2), 8) @ w(8, {a}.size(-2))).tril() @ {a}",
)
# `short` casts to 16 bits, and `widen` casts back.
COLLISIONS = (
    "widen(short({a}).index_add({d}, torch.arange({n}) % {s}, short({b}.abs())))",
    "widen(short({a}).scatter_add({d}, ({a} > 0.37).long(), short({b})))",
    "widen(short({a}).scatter_reduce({d}, ({a} > 0.37).long(), short({b}), 'sum'))",
    "widen(short({a}).index_put((torch.arange({a}.size(0)) % {s},), short({b}), True))",
    "widen(short({a}).index_select({d}, torch.arange(300) % {s}))",
    "widen(short({a}).gather({d}, ({a} > 0.37).long()))",
    "widen(short({a})[{at}torch.arange(300) % {s}])",
    "widen(F.embedding(({a} > 0.37).long(), short(w(2, 3))))",
)
# Freezing folds or packs what these compute from parameters alone.
FOLDED = (
    "{a} * w({a}.size(-1)).tanh() + w({a}.size(-1)).sin()",
    "{a} @ (w({a}.size(-1), 8) @ w(8, {m}))",
    "{a} + (w({a}.size(-1)).add_(0.25) * 2)",
    "{a}.sin() * 2",
)
# Tracing threads a token through these.
EFFECTS = (
    "{a} @ torch.linalg.inv(({a}.flatten(0, -2)[0].tanh() + 3).diag())",
    "{a} * torch.linalg.cholesky(torch.eye(2) + {b}.tanh().mean() / 4).sum()",
    "{a} * torch.linalg.inv(torch.eye(2) * 3 + {b}.mean().tanh()).sum()",
)
# `gate` holds a 1, and these raise once it holds a 0.
GATED = (
    "{a}.index_select({d}, (1 - gate).long() * {n})",
    "{a}[{at}(gate - 1).long() * ({n} + 1)] + {b}",
    "{a}.index_add({d}, (1 - gate).long() * {n}, {b}.narrow({d}, 0, 1))",
    "{a}.index_fill_({d}, (1 - gate).long() * {n}, 0.5) * 2",
    "{a}.add_(({b} > 0.37).long() // gate.long()) * 2",
    "{a} * (({b} > 0.37).int() % gate.int() + 1)",
    "{a} * torch.fmod(({b} > 0.37).long(), 2 * gate.long())",
    "{a} * torch.bernoulli(2 - gate)",
    "{a} + torch.normal(gate, gate - 1)",
    "{a} * torch.linalg.inv(torch.eye(2) * gate).sum()",
    "{a} * torch.linalg.cholesky(torch.eye(2) * gate).sum()",
)
# A size depends on the data within each of these, but not that of its result.
DATA_SIZES = (
    "{a} * {b}[{b} > 0.37].tanh().sum() / {b}.numel()",
    "{a}[{a}.flatten(1).sum(1) > 0.37].sin().sum(0)",
    "{a} + {b}.masked_select({b} < -0.21).exp().cumsum(0).sum() / {b}.numel() ** 2",
    "{a} * ({b} > 0.37).nonzero().to(real).cos().sum()",
    "{a} + ({b} * 3).long().unique().to(real).cos().sum()",
    "{a} * torch.bincount(({b} > 0.37).long().flatten(), minlength=2).to(real).cos().sum()",
    "{a} + {b}.flatten().repeat_interleave(({b} > 0.37).long().flatten() * 2).sum() / {b}.numel()",
    "{a} * ({b} > 0.37).sum().item() / {b}.numel()",
    "route({a}.flatten(0, -2), w({a}.size(-1), {a}.size(-1)))",
)
# A loop takes at least one step, since PyTorch gives one of no steps the gradient of one.
CONTROL = (
    "branch({b}.sum() > 0.37, lambda x: x.sin(), lambda x: x * 2, {a})",
    "branch({a}.mean() < 0.11, lambda x, y: x * y, lambda x, y: x - y.tanh(), {a}, {b})",
    "branch({b}.sum() > 0.37, lambda x: x.softmax({d}), lambda x: x.cumsum({d}), {a})",
    "loop(({b}.sum() > 0.37).long() * 2 + {s}, lambda x: x.tanh() + 0.25, {a})",
    "loop(({b}.sum() > 0.37).long() + {s}, lambda x: x - x.mean({d}, keepdim=True).sin(), {a})",
)
# Which of two equal elements gets the gradient is left open, so a parameter sets them apart.
SELECTIONS = (
    "({a} + w(*{a}.shape)).median({d})[0]",
    "({a} + w(*{a}.shape)).kthvalue({k}, {d})[0]",
    "({a} + w(*{a}.shape)).topk({k}, {d}, largest={s} == 1)[0]",
    "({a} + w(*{a}.shape)).quantile(0.3, {d})",
    "{a}.detach().relu().topk({k}, {d})[0]",
    "{a}.detach().nanmedian({d})[0]",
    "{a} * torch.bucketize({b}.contiguous(), torch.arange({m}) / 7.3 - 1.1) / {m}",
)
# One position of a cache is written through a view.
CACHES = (
    "{a}[0].index_copy_(0, ({b}.sum() > 0.37).long()[None], {b}[0, :1] * 0.5).sum(0)",
    "{a}[-1].index_copy_(-2, torch.tensor([1]), {b}[0].narrow(-2, 0, 1)).tanh()",
    "{a}.transpose({d}, 0).index_copy_(0, torch.tensor([{i}]), {b}.transpose({d}, 0)[:1]) * 2",
    "{a}[:, 1:].index_put_((({b}.sum() > 0.37).long()[None],), {b}[:1, 1:]).mean({d})",
    "{a}.select({d}, {i}).copy_({b}.select({d}, 0)) + 1",
)
# In eager, these need memory in proportion to their operands.
LIGHT = (
    "{a}.tanh()",
    "{a} * {a}.sin()",
    "{a}.softmax(-1)",
    "F.rms_norm({a}, {a}.shape[-1:], w({a}.size(-1)), eps=0.1)",
)
STRIDED = (
    "F.conv2d({a}, w(8 * {s}, {a}.size(1), 3, 3), stride=2, padding=1).relu()",
    "F.conv2d({a}, w(8, {a}.size(1), 5, 5), stride={s} + 1)",
    "F.max_pool2d({a}, 3, 2, 1)",
)
ATTENTION = (
    "F.scaled_dot_product_attention({a}, {b}, {c}, is_causal={s} == 1)",
    "F.scaled_dot_product_attention({a}, {b}[:, :3], {c}[:, :3], is_causal=True, enable_gqa=True)",
)
RECURRENCE = ("recur({a}, w({a}.size(-1), {a}.size(-1)))",)
CHUNKS = ("chunked({a}, w(16384, {a}.size(1)), 8 + 4 * {s})",)
# Between the calls, for an argument or a parameter `a`.
CHANGES = ("{a}.mul_(-0.5)", "{a}.copy_({a}.flip(0) + 0.25)", "{a}[..., -1] = 0.75")
PARAMETER_CHANGES = (
    "{a} = load({a}, assign=False)",
    "{a} = load({a}, assign=True)",
    "{a}.data = {a} * -0.5",
    "{a}.detach().add_(0.25)",
    "step({a}, foreach=False)",
    "step({a}, foreach=True)",
    "step({a}, fused=True)",
)
LAYOUTS = (
    "",
    "",
    "",
    ".transpose(0, -1).contiguous().transpose(0, -1)",
    ".repeat_interleave(2, -1)[..., 1::2]",
)
