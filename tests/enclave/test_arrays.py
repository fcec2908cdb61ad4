"""Networks from ONNX files, through specconv-owner and specconv-enclave, beside specconv.Model."""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import specconv
from command import bars, write_folders
from enclave_programs import KEYS, call, make_key
from unet import INPUTS, write_unet

RANDOM = np.random.default_rng(0)
NUMBERS = itertools.count()


class Network:
    def __init__(self):
        self.nodes, self.constants = [], []

    def add(self, op, *inputs, output=None, **attributes):
        output = output or f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(RANDOM.normal(0, 0.25, shape).astype(np.float32))

    def block(self, x, inputs, outputs, group=1):
        kernels = self.weights(outputs, inputs // group, 3, 3)
        x = self.add("Conv", x, kernels, pads=[1] * 4, group=group)
        scale, variance = (self.constant(np.full(outputs, n, np.float32)) for n in (0.9, 1.5))
        statistics = scale, self.weights(outputs), self.weights(outputs), variance
        return self.add("Relu", self.add("BatchNormalization", x, *statistics))

    def save(self, path, inputs, outputs):
        def declare(name, shape, kind=TensorProto.FLOAT):
            return helper.make_tensor_value_info(name, kind, shape)

        ends = ([declare(*end) for end in group] for group in (inputs, outputs))
        graph = helper.make_graph(self.nodes, "network", *ends, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, path)


def write_shuffling_classifier(path):
    """No list of the command's layers could shuffle channels."""
    net = Network()
    x = net.block("image", 1, 8)
    x = net.add("Reshape", x, net.constant(np.int64([0, 2, 4, 12, 12])))
    x = net.add("Transpose", x, perm=[0, 2, 1, 3, 4])
    x = net.block(net.add("Reshape", x, net.constant(np.int64([0, 8, 12, 12]))), 8, 8, group=2)
    x = net.add("Flatten", net.add("MaxPool", x, kernel_shape=[3, 3], strides=[3, 3]))
    net.add("Gemm", x, net.weights(3, 128), net.weights(3), transB=1, output="logits")
    net.save(path, [("image", ["n", 1, 12, 12])], [("logits", ["n", 3])])


def seal(name, command, *words):
    call("owner", command, *KEYS, *words, "--out", f"{name}.stream")
    call("enclave", "train", f"{name}.stream", "--identity", "identity", "--out", f"{name}.sealed")


def ask(name, *files):
    """Returns the words with which `read` takes the answers."""
    query, answers = (f"{kind}-{next(NUMBERS)}" for kind in ("query", "answers"))
    call("owner", "query", *KEYS, "--training", f"{name}.stream", *files, "--out", query)
    call("enclave", "predict", f"{name}.sealed", query, "--out", answers, "--threads", 2)
    return *KEYS, answers, "--query", query


def saved(array):
    np.save(path := f"array-{next(NUMBERS)}.npy", array)
    return path


def run_inside(name, *arrays, outputs=2):
    files = [f"output-{next(NUMBERS)}.npy" for _ in range(outputs)]
    call("owner", "read", *ask(name, *map(saved, arrays)), "--out", *files)
    return [np.load(file) for file in files]


def take_home(name):
    call("enclave", "export", f"{name}.sealed", "--out", f"{name}.weights")
    words = f"{name}.weights", "--training", f"{name}.stream", "--out", f"{name}.safetensors"
    call("owner", "weights", *KEYS, *words)
    return f"{name}.safetensors"


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("arrays"))
        make_key("owner.pem")
        call("enclave", "init", "--identity", "identity", "--public-key", "enclave.pem")
        write_unet("unet.onnx")
        write_shuffling_classifier("shuffling.onnx")
        seal("unet", "send", "unet.onnx")
        yield


IMAGE = RANDOM.integers(0, 4, (2, 2, 8, 12)).astype(np.float32)
GAIN = INPUTS["gain"]


@pytest.mark.parametrize("shape", [(1, 2, 4, 4), (3, 2, 64, 100)])
def test_a_unet_gives_the_answers_of_model_at_any_size(shape):
    image = RANDOM.random(shape, np.float32)
    assert_close(run_inside("unet", image, GAIN), specconv.Model("unet.onnx")(image, GAIN))


def test_a_network_comes_home_and_goes_in_again():
    checkpoint = take_home("unet")
    expected = specconv.Model("unet.onnx")(IMAGE, GAIN)
    assert_close(specconv.Model(checkpoint)(image=IMAGE, gain=GAIN), expected)
    seal("again", "send", checkpoint)
    assert_close(run_inside("again", IMAGE, GAIN), expected)
    call("cli", "convert", checkpoint, "home.onnx", "--json")
    home, first = onnx.load("home.onnx"), onnx.load("unet.onnx")
    assert (home.graph.input, home.graph.output) == (first.graph.input, first.graph.output)
    assert first.metadata_props[0] in home.metadata_props


def test_the_host_sees_no_element():
    words = ask("unet", saved(IMAGE), saved(GAIN))
    call("owner", "read", *words, "--out", "mean=secret.npy")
    weights = onnx.load("unet.onnx").graph.initializer[0].raw_data
    files = "unet.stream", "unet.sealed", words[-1], words[-3]
    seen = b"".join(Path(file).read_bytes() for file in files)
    for secret in (weights, IMAGE.tobytes(), np.load("secret.npy").tobytes()):
        assert secret[:24] not in seen


def test_every_way_to_save_an_array_gives_the_same_bits():
    forms = [IMAGE.astype(kind) for kind in ("f8", ">f4", ">f8", "f2", "u1", ">i2", "i8")]
    forms += [np.asfortranarray(IMAGE), np.asfortranarray(IMAGE, "f8")]
    plain = run_inside("unet", IMAGE, GAIN)[0]
    for form in forms:
        np.testing.assert_array_equal(run_inside("unet", form, GAIN)[0], plain, str(form.dtype))
    for version in ((2, 0), (3, 0)):
        with Path("later.npy").open("wb") as file:
            np.lib.format.write_array(file, IMAGE, version)
        out = f"version-{version[0]}.npy"
        words = ask("unet", f"gain={saved(GAIN)}", "image=later.npy")
        (line,) = call("owner", "read", *words, "--out", f"mask={out}")
        assert line == {"output": "mask", "file": out, "shape": [2, 3, 8, 12]}
        np.testing.assert_array_equal(np.load(out), plain)


def test_a_file_that_is_no_input_is_told_why():
    whole, gain = Path(saved(IMAGE)).read_bytes(), saved(GAIN)
    np.savez("both.npz", IMAGE, GAIN)
    for name, contents in {"cut": whole[:-4], "head": whole[:40], "twice": whole * 2}.items():
        Path(f"{name}.npy").write_bytes(contents)
    faults = {
        "both.npz": "an .npz archive",
        "unet.onnx": "not an .npy file",
        "cut.npy": "its shape needs 1536",
        "twice.npy": "its shape needs 1536",
        "head.npy": "cut short",
        saved(IMAGE.astype(np.complex64)): "not plain real numbers",
        saved(np.array([{}])): "not plain real numbers",
        saved(IMAGE[0]): 'input "image" is 2x8x12 but must be ?x2x?x?',
        saved(IMAGE[..., :10]): "Concat",
    }
    query = "owner", "query", *KEYS, "--out", "no"
    for file, cause in faults.items():
        assert cause in call(*query, "--training", "unet.stream", file, gain, status=1)
    for files in ([gain], [f"gain={gain}"], [f"picture={gain}", gain], [f"gain={gain}"] * 2):
        message = call(*query, "--training", "unet.stream", *files, status=2)
        assert 'inputs are "image", "gain"' in message
    assert "--training is required" in call(*query, gain, status=2)
    assert not Path("no").exists()


def test_reading_replaces_no_file_and_takes_only_its_own_answers():
    files = saved(IMAGE), saved(GAIN)
    read = "owner", "read", *ask("unet", *files)
    assert f"{files[0]} exists" in call(*read, "--out", "new.npy", files[0], status=1)
    assert "two outputs" in call(*read, "--out", "new.npy", "./new.npy", status=2)
    for out in ((), ("--out", "new.npy"), ("--out", "masks=new.npy", "more.npy")):
        assert 'outputs are "mask", "mean"' in call(*read, *out, status=2)
    other = *read[:-1], ask("unet", *files)[-1]
    assert "another query" in call(*other, "--out", "mean=new.npy", status=1)
    assert not Path("new.npy").exists()
    np.testing.assert_array_equal(np.load(files[0]), IMAGE)


def test_indices_from_an_input_are_refused_when_the_network_is_sent():
    net = Network()
    rows = net.add("Unsqueeze", "rows", net.constant(np.int64([0])))
    net.add("Gather", net.weights(5, 4), rows, output="picked")
    net.save("lookup.onnx", [("rows", ["n"], TensorProto.INT64)], [("picked", [1, "n", 4])])
    assert specconv.Model("lookup.onnx")([1, 2]).shape == (1, 2, 4)
    assert '"picked": Gather' in call(
        "owner", "send", *KEYS, "lookup.onnx", "--out", "no", status=1
    )


def test_arrays_may_be_single_numbers_or_empty_and_outputs_integers():
    net = Network()
    net.add("Shape", net.add("Mul", "rows", "factor", output="scaled"), output="sizes")
    net.add("Neg", "factor", output="negated")
    outputs = ("scaled", ["n", 3]), ("sizes", [2], TensorProto.INT64), ("negated", [])
    net.save("odd.onnx", [("rows", ["n", 3]), ("factor", [])], outputs)
    seal("odd", "send", "odd.onnx")
    for rows in (np.eye(2, 3, dtype=bool), np.ones((0, 3), order="F")):
        expected = np.float32(rows * 2.5), np.int64(rows.shape), np.array(-2.5, np.float32)
        assert_close(run_inside("odd", rows, 2.5, outputs=3), expected)


def test_a_deep_network_fits_the_stack_of_an_enclave():
    net, x = Network(), "x"
    for _ in range(500):
        x = net.add("Tanh", net.add("Add", x, net.block(x, 2, 2)))
    net.save("deep.onnx", [("x", [2, 2, 8, 12])], [(x, [2, 2, 8, 12])])
    call("owner", "send", *KEYS, "deep.onnx", "--arrays", "--out", "deep")
    call("owner", "query", *KEYS, "--training", "deep", saved(IMAGE), "--out", "deep.query")
    # trusted/config.xml gives 128 KiB, and here the host's own code must fit too.
    limited = "prlimit", f"--stack={128 << 10}", os.environ["SPECCONV_ENCLAVE"]
    for words in (
        "train deep --identity identity --out deep.sealed",
        "predict deep.sealed deep.query --out deep.answers",
    ):
        subprocess.run([*limited, *words.split()], check=True)


def test_a_whole_classifier_takes_arrays():
    seal("whole", "send", "shuffling.onnx", "--arrays")
    images = RANDOM.random((5, 1, 12, 12), np.float32)
    assert_close(run_inside("whole", images, outputs=1), [specconv.Model("shuffling.onnx")(images)])


def test_any_classifier_is_sent_or_fine_tuned():
    write_folders(Path("shapes"), bars(60, 3, side=12))
    files = sorted(Path("shapes").glob("*/*"))[::7]
    levels = "--mean", 0, "--deviation", 1
    seal("sent", "send", "shuffling.onnx", *levels)
    recipe = "--data", "shapes", "--epochs", 12, "--batch", 16, "--lr", 0.01
    seal("tuned", "train", "--init", "shuffling.onnx", *levels, *recipe)
    for name, outside in (("sent", ("shuffling.onnx", *levels)), ("tuned", [take_home("tuned")])):
        inside = call("owner", "read", *ask(name, *files))
        expected = call("cli", "predict", *outside, *files, "--json")
        assert [row["class"] for row in inside] == [row["label"] for row in expected]
        assert_close(*([row["probability"] for row in rows] for rows in (inside, expected)))
    assert [row["class"] for row in inside] == [file.parent.name for file in files]
