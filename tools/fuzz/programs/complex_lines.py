"""Lines that make and use complex tensors, in the notation of templates.py."""

#: They take real tensors.
SOURCES = (
    "torch.complex({a}, {b})",
    "torch.polar({a} * {a} + 0.5, {b})",
    "torch.view_as_complex({a}.tanh().contiguous().unflatten(-1, (-1, 2)))",
    "torch.fft.rfft({a}, dim={d}, norm='ortho')",
    "{a} * (0.5 - 1j)",
    "{a} * torch.complex(w({a}.size(-1)), w({a}.size(-1)))",
)
VIEWS = (
    "{a}.conj()",
    "{a}.real",
    "{a}.imag",
    "{a}.mH",
    "torch.view_as_real({a})",
    "{a}.unfold({d}, {k}, {k})",
    "{a}.resolve_conj()",
)
VALUES = (
    "{a} * {b}.conj()",
    "torch.sub({a}, {b}, alpha=0.5j)",
    "{a} / ({b}.tanh().real + 2j)",
    "({a} + 0.37j).abs()",
    "({a} + 0.37j).sgn()",
    "({a}.abs() + 1 + 1j * {b}.real).log()",
    "({a}.abs() + 1 + 1j * {b}.real).sqrt()",
    "({a} * 0.25j).exp()",
    "{a} ** 2",
    "{a}.conj_physical() + 1",
    "torch.where({b}.real > 0.37, {a}, {c})",
    "{a} @ {b}.mH / 4",
    "{a}.mH @ {b} / 4",
    "torch.linalg.vecdot({a}, {b}, dim={d})",
    "torch.fft.ifft({a}, dim={d}, norm='ortho')",
)
WRITES = (
    "{a}.mul_(0.5 + 0.5j)",
    "{a}.conj().add_({b})",
    "{a}.imag.mul_(0.5)",
    "{a}.real.copy_({b}.abs())",
    "torch.view_as_real({a})[..., 1].sub_(0.25)",
)
