"""What the ONNX front end says of bad files and inputs, and the `frit` command."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import frit
from frit.command import main
from frit.onnx import InferenceSession
from fuzz import onnx_models
from test_onnx import floats, model_of

pytestmark = pytest.mark.cpu_only
PRODUCT = "f (float[rows, 40] x) => (float[rows, 40] y) { y = MatMul(x, w) }"


def refusal(source):
    with pytest.raises(frit.Error) as raised:
        InferenceSession(source)
    return str(raised.value)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    path.write_bytes(model_of(PRODUCT, w=floats(40, 40)))
    return path


def test_one_error_lists_all_that_is_unsupported():
    message = refusal(
        model_of(
            """f (float[2, 2] x, string[1] s) => (float y) {
              [first] a = Det(x)
              [second] b = local.Mystery(a)
              [third] c = Relu<leak = 1>(b)
              [fourth] y = Cast<to = 17>(c)
            }"""
        )
    )
    assert message.splitlines()[1:] == [
        '  the op "Det", in the node "first"',
        '  the op "local.Mystery", in the node "second"',
        '  Relu with the attribute "leak", in the node "third"',
        '  Cast to the type FLOAT8E4M3FN, in the node "fourth"',
        '  the input "s", which is of the type STRING',
    ]


def test_bad_files_are_named(path):
    whole = path.read_bytes()
    for content, words in (
        (whole[: len(whole) // 2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
        (b"", "empty"),
        (model_of("f (float x) => (float b) { a = Add(x, b)\n b = Neg(a) }"), "cycle"),
        (model_of("f (float x) => (float y) { y = Neg(z) }"), 'nothing gives the value "z"'),
    ):
        path.write_bytes(content)
        assert words in refusal(path) and path.name in refusal(path)
    short = numpy_helper.from_array(floats(40, 40), "w\n")
    short.raw_data = short.raw_data[:-4]
    assert r'"w\n" has 6396 bytes, but float32 [40, 40] takes 6400' in refusal(
        model_of(PRODUCT, w=short)
    )


def test_nodes_may_come_in_any_order():
    session = InferenceSession(model_of("f (int64 x) => (int64 z) { z = Neg(y)\n y = Add(x, x) }"))
    assert session.run(["z"], {"x": 4}) == [-8]


def test_wrong_inputs_are_named(path):
    session, x = InferenceSession(path), floats(2, 40)
    for names, feed, words in (
        (None, {"X": x}, 'input "X" is unknown: the model takes "x"'),
        (None, {}, 'input "x" is missing'),
        (None, {"x": x.astype(np.float64)}, "must be float32, and is float64"),
        (None, {"x": x.astype(np.uint32)}, "uint32"),
        (None, {"x": x[:, :3]}, r'shape \["rows", 40\], and has \[2, 3\]'),
        (["z"], {"x": x}, "output 'z' is unknown"),
    ):
        with pytest.raises(frit.Error, match=words):
            session.run(names, feed)


def test_external_data_stays_in_the_models_folder(path):
    model = onnx.load(path)
    onnx.save(model, path, save_as_external_data=True, location="weights")
    x = floats(2, 40)
    np.testing.assert_allclose(
        InferenceSession(path).run(None, {"x": x})[0], x @ floats(40, 40), atol=1e-4
    )
    assert "load the model from its path" in refusal(path.read_bytes())
    outside = path.parent.parent / "weights"
    outside.write_bytes((path.parent / "weights").read_bytes())
    (path.parent / "link").symlink_to(outside)
    (path.parent / "cut").write_bytes(b"123")
    for location, words in (
        ("../weights", "outside"),
        (str(outside), "outside"),
        ("link", "outside"),
        ("cut", "truncated"),
    ):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert words in refusal(path)


def test_damaged_models_run_or_raise():
    assert not {seed: fault for seed in range(100) if (fault := onnx_models.fault_of(seed))}


def test_the_command(path, tmp_path, capsys):
    np.save(tmp_path / "x.npy", floats(2, 40))
    assert main(["run", str(path), "--out", str(tmp_path / "y.npz"), str(tmp_path / "x.npy")]) == 0
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npz")["y"], floats(2, 40) @ floats(40, 40), atol=1e-4
    )
    assert main(["run", str(path), "rows=7"]) == 0
    assert main(["bench", str(path), "x=3x40", "--seconds", "0"]) == 0
    assert main(["explain", str(path)]) == 0
    assert main(["run", str(path), f"x={path}"]) == 1
    out, err = capsys.readouterr()
    assert "'y': float32 [7, 40]" in out and "median of" in out and "cluster" in out
    assert "as a .npy file" in err
    assert main(["run", str(path), "--report", str(tmp_path / "page.html")]) == 0
    assert "MatMul" in (tmp_path / "page.html").read_text()


def test_it_needs_neither_torch_nor_onnx(path):
    code = (
        "import sys, frit.command as c; c.main(); assert not {'torch', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "run", path], check=True)
