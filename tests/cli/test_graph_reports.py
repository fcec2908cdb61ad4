"""`info` and `bench` take any graph that a Model does."""

import onnx
import pytest

from command import call, refusal, run
from tests.python.nested import from_text

SPEECH = """
g (float16[batch, samples] audio, float[2, batch, 4] state, int64 rate,
   int32[batch, 50] tokens, bool[9] mask)
  => (float16[batch, n] y, float[2, batch, 4] next, float[] looked_up, bool[] flipped)
  <int64 high = {16000}, float[3] table = {1, 2, 3}> {
  is_high = Equal(rate, high)
  y = If(is_high) <then_branch = a () => (float16[] z) { z = Relu(audio) },
                   else_branch = b () => (float16[] z) { z = Concat <axis = 1> (audio, audio) }>
  more = Constant <value = float[4] {1, 2, 3, 4}> ()
  next = Add(state, more)
  looked_up = Gather(table, tokens)
  flipped = Not(mask)
}"""
OPTIONS = "--input", "audio=3x100", "--value", "rate=8000"


@pytest.fixture
def file(tmp_path):
    model = onnx.load_from_string(from_text(SPEECH))
    model.producer_name = "tests"
    onnx.helper.set_model_props(model, {"alphabet": "疗\n" * 100})
    onnx.save(model, tmp_path / "speech.onnx")
    return tmp_path / "speech.onnx"


def test_info_gives_what_the_file_declares_and_says_what_it_needs(file):
    (line,) = run("info", file)
    assert line["inputs"][2] == {"name": "rate", "shape": [], "type": "int64"}
    assert line["outputs"][0] == {"name": "y", "shape": [None, None], "type": "float16"}
    assert (line["parameters"], line["layers"]) == (7, [])
    assert (line["origin"]["producer"], line["metadata"]) == ("tests", {"alphabet": "疗\n" * 100})
    lines = call("info", file).stdout.splitlines()
    assert "input tokens: [batch]x50, int32" in lines
    assert any(each.endswith("... (400 bytes)") for each in lines)
    assert "give --input audio=1xN --value rate=N," in lines[-1]


def test_sizes_of_one_name_are_equal_and_a_value_chooses_a_branch(file):
    (line,) = run("info", file, *OPTIONS)
    assert [each["shape"] for each in line["outputs"]] == [[3, 200], [2, 3, 4], [3, 50], [9]]


def test_bench_finds_valid_indices(file):
    (line,) = run("bench", file, "--seconds", 0, *OPTIONS)
    assert [each["shape"] for each in line["inputs"]] == [[3, 100], [2, 3, 4], [], [3, 50], [9]]
    assert "Gather" in [step["type"] for step in line["layers"]]
    assert "index 3 is out of range" in refusal("bench", file, *OPTIONS, "--value", "tokens=3")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --input audio=1xN --value rate=N"),
        (["--size", "32"], "has four axes; give --input"),
        (["--input", "3x100"], "it has audio, state, rate, tokens, mask"),
        (["--input", "audio=3y100"], "join its numbers with x"),
        (["--value", "rate=0.5"], '"rate" is int64; give --value numbers that fit'),
        (["--value", "mask=1,0"], "one number, or 9"),
    ],
)
def test_bench_says_what_is_wrong_with_its_options(file, options, message):
    assert message in refusal("bench", file, *options, status=2)


def test_bench_takes_the_size_of_an_image_if_the_file_does(tmp_path):
    text = "g (float[n, 3, h, 8] x) => (float[] y) { y = Relu(x) }"
    (file := tmp_path / "model.onnx").write_bytes(from_text(text))
    (line,) = run("bench", file, "--seconds", 0, "--size", "8x5")
    assert line["inputs"][0]["shape"] == [1, 3, 5, 8]
    assert "must be ?x3x?x8; change --size" in refusal("bench", file, "--size", 9)


def test_a_value_gives_a_list_its_length(tmp_path):
    text = "g (float[6] x, int64[n] sizes) => (float[] y) { y = Reshape(x, sizes) }"
    (file := tmp_path / "model.onnx").write_bytes(from_text(text))
    assert run("info", file, "--value", "sizes=1,2,3")[0]["outputs"][0]["shape"] == [1, 2, 3]


def test_a_first_size_that_is_no_batch_is_asked_for(tmp_path):
    text = "g (float[n] x) => (float[] y) <int64[2] pairs = {-1, 2}> { y = Reshape(x, pairs) }"
    (file := tmp_path / "model.onnx").write_bytes(from_text(text))
    assert run("info", file)[0]["layers"] == []
    assert "give --input N, with" in refusal("bench", file, status=2)
    assert run("bench", file, "--input", 4, "--seconds", 0)[0]["inputs"][0]["shape"] == [4]
    assert "cannot make 3 into" in refusal("info", file, "--input", 3)
