"""Times piper and RapidOCR, unchanged, with the provider and without.

Each call has a new sentence or page, which both sides get in turn. Without the provider, RapidOCR
has ONNX Runtime's arena switched on, which is faster than its default. Exits with 1 if the sound or
the text differs. It needs: pip install piper-tts rapidocr
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import onnxruntime
import torch
from PIL import Image, ImageDraw, ImageFont

import onnxruntime_ep_specconv
from bench.common import machine, output
from bench.common.mixed_files import VOICES, voice_file
from bench.common.published import fetch
from bench.common.runtimes import error_of
from bench.speed.provider import ALONE, PAUSE_SECONDS, PROVIDER
from bench.speed.published import TOLERANCE

WARM_UP_CALLS = 2
WORDS = """the a of in and with before under quiet harbour morning engine letter garden window river
    carried found opened measured yellow narrow distant seven market station paper bridge winter
    people always never through evening mountain question"""


class Program(NamedTuple):
    start: Callable[[int, bool], Callable[[Any], Any]]  # given threads, and whether it is alone
    new_input: Callable[[np.random.Generator], Any]
    agree: Callable[[Any, Any], bool]


def sentence(rng: np.random.Generator, least_words: int = 6, most_words: int = 24) -> str:
    words = rng.choice(WORDS.split(), rng.integers(least_words, most_words + 1))
    return f"{' '.join(words).capitalize()}."


def page(rng: np.random.Generator) -> Any:
    width, height = map(int, (rng.integers(700, 900), rng.integers(900, 1200)))
    image = Image.new("RGB", (width, height), "white")
    for top in range(40, height - 60, 56):
        font = ImageFont.load_default(int(rng.integers(20, 27)))
        ImageDraw.Draw(image).text((30, top), sentence(rng, 3, 7), "black", font)
    return np.asarray(image)


def start_piper(name: str, threads: int, _is_alone: bool) -> Callable[[str], Any]:
    import piper

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    with mock.patch("onnxruntime.SessionOptions", return_value=settings):  # or it takes every core
        voice = piper.PiperVoice.load(voice_file(name))
    no_noise = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda text: tuple(each.audio_float_array for each in voice.synthesize(text, no_noise))


def start_rapidocr(version: int, threads: int, is_alone: bool) -> Callable[[Any], Any]:
    import rapidocr

    models = Path(rapidocr.__file__).parent / "models"
    settings = {
        "Global.log_level": "error",
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        "EngineConfig.onnxruntime.enable_cpu_mem_arena": is_alone,
    }
    for task in ("Det", "Cls", "Rec"):  # the files in its wheel, so that it downloads none
        settings[f"{task}.model_path"] = str(next(models.glob(f"*_{task.lower()}_*.onnx")))
    if version == 4:  # the default of earlier releases
        for task in ("Det", "Rec"):
            settings[f"{task}.model_path"] = str(fetch(f"ppocr4_{task.lower()}"))
    reader = rapidocr.RapidOCR(params=settings)
    reader(page(np.random.default_rng(1)))  # it makes its sessions only now
    return lambda image: reader(image).txts


def sound_agrees(result: Any, expected: Any) -> bool:
    return error_of(result, expected) <= TOLERANCE


def text_agrees(result: Any, expected: Any) -> bool:
    return bool(expected) and result == expected


PROGRAMS = {
    **{name: Program(partial(start_piper, name), sentence, sound_agrees) for name in VOICES},
    "rapidocr_ppocr4": Program(partial(start_rapidocr, 4), page, text_agrees),
    "rapidocr_ppocr6": Program(partial(start_rapidocr, 6), page, text_agrees),
}


def measure(name: str, sides: dict[str, Callable[[Any], Any]], calls: int) -> output.Row:
    program, rng = PROGRAMS[name], np.random.default_rng(0)
    seconds, is_correct = dict.fromkeys(sides, 0.0), True
    for number in range(-WARM_UP_CALLS, calls):
        given, results = program.new_input(rng), {}
        for side in list(sides)[:: -1 if number % 2 else 1]:
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            results[side] = sides[side](given)
            seconds[side] += time.perf_counter() - start if number >= 0 else 0
        is_correct &= program.agree(results[PROVIDER], results[ALONE])
    row: output.Row = {"program": name}
    row |= {f"{side} ms": 1e3 * total / calls for side, total in seconds.items()}
    row["speed-up"] = seconds[ALONE] / seconds[PROVIDER]
    return row | {"correct": "yes" if is_correct else "no"}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--calls", type=output.positive, default=10, help="(default: 10)")
    parser.add_argument("--precision", choices=("float32", "int16"), default="float32")
    parser.add_argument("--report", action="store_true", help="print what the provider took")
    output.add_common_options(parser)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    alone = {name: PROGRAMS[name].start(options.threads, True) for name in options.program}
    onnxruntime_ep_specconv.enable(precision=options.precision)
    rows = []
    for name in options.program:
        sides = {ALONE: alone.pop(name), PROVIDER: PROGRAMS[name].start(options.threads, False)}
        rows.append(measure(name, sides, options.calls))
    if options.report:
        print(onnxruntime_ep_specconv.report(), file=sys.stderr)
    title = f"{machine.describe()}, ONNX Runtime {onnxruntime.__version__}"
    return output.publish_groups(options.out / "provider_programs", title, "kind", {"all": rows})


if __name__ == "__main__":
    sys.exit(main())
