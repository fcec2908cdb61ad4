"""Layer lists: CSV files with one convolution to a row, like bench/speed/layers.csv."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from math import prod
from pathlib import Path
from typing import TextIO

Sizes = tuple[int, ...]
PASSES = ("forward", "input", "weight")
ITEM_BYTES = {"float32": 4, "float64": 8, "bfloat16": 2}


@dataclass(frozen=True)
class Layer:
    name: str
    family: str
    dtype: str
    input: Sizes
    weight: Sizes
    stride: Sizes
    padding: Sizes
    dilation: Sizes
    groups: int
    passes: tuple[str, ...]

    @property
    def output(self) -> Sizes:
        axes = zip(
            self.input[2:], self.weight[2:], self.stride, self.padding, self.dilation, strict=True
        )
        image = ((size + 2 * p - d * (taps - 1) - 1) // s + 1 for size, taps, s, p, d in axes)
        return self.input[0], self.weight[0], *image

    @property
    def flops(self) -> int:
        """Of the direct method, in all of the layer's passes."""
        return 2 * prod(self.output) * prod(self.weight[1:]) * len(self.passes)

    @property
    def traffic_bytes(self) -> int:
        """If each pass touched each of its three tensors once."""
        elements = prod(self.input) + prod(self.weight) + prod(self.output)
        return elements * ITEM_BYTES[self.dtype] * len(self.passes)


COLUMNS = [field.name for field in fields(Layer)]


def read_layers(path: Path) -> list[Layer]:
    """Raises ValueError, naming the line, for a row that is not a convolution."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    # The header shows the separator, and anything above it is a title or a comment.
    candidates = ((start, mark) for start in range(len(lines)) for mark in ",;\t|")
    for start, mark in candidates:
        reader = csv.reader(lines[start:], delimiter=mark, skipinitialspace=True)
        header = [cell.strip().lower() for cell in next(reader)]
        if {"input", "weight"} <= set(header):
            break
    else:
        raise ValueError(f"{path} has no header line: {','.join(COLUMNS)}")
    if wrong := [name for name in COLUMNS if header.count(name) != 1]:
        raise ValueError(f"{path}: the header needs exactly one column {', '.join(wrong)}")
    layers = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells[0].startswith("#") or [c.lower() for c in cells] == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"{len(cells)} cells under a header of {len(header)}")
            layers.append(_parse(dict(zip(header, cells, strict=False))))
        except ValueError as error:
            raise ValueError(f"{path}, line {start + reader.line_num}: {error}") from None
    return layers


def write_layers(layers: Iterable[Layer], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    for layer in layers:
        shapes = map(by, (layer.input, layer.weight))
        steps = (
            by(sizes if len(set(sizes)) > 1 else sizes[:1])
            for sizes in (layer.stride, layer.padding, layer.dilation)
        )
        passes = "all" if layer.passes == PASSES else "+".join(layer.passes)
        writer.writerow(
            [layer.name, layer.family, layer.dtype, *shapes, *steps, layer.groups, passes]
        )


def by(sizes: Sizes) -> str:
    return "x".join(map(str, sizes))


def _parse(row: dict[str, str]) -> Layer:
    if missing := [name for name in COLUMNS if not row.get(name)]:
        raise ValueError(f"no value for {', '.join(missing)}")
    shape, weight = _sizes(row, "input"), _sizes(row, "weight")
    if len(shape) != len(weight) or not 3 <= len(shape) <= 5:
        raise ValueError("input and weight need the same number of axes, 3 to 5")
    rank = len(shape) - 2
    (groups,) = _sizes(row, "groups", 1)
    if shape[1] != weight[1] * groups or weight[0] % groups:
        raise ValueError(f"weight {by(weight)} in {groups} groups does not fit input {by(shape)}")
    dtype, passes = row["dtype"].lower(), row["passes"].lower().replace(" ", "").split("+")
    if dtype not in ITEM_BYTES:
        raise ValueError(f"dtype is {row['dtype']!r}, not float32, float64 or bfloat16")
    if not set(passes) <= {"all", *PASSES}:
        raise ValueError(f"passes is {row['passes']!r}, not all or some of {'+'.join(PASSES)}")
    layer = Layer(
        row["name"],
        row["family"].lower(),
        dtype,
        shape,
        weight,
        _sizes(row, "stride", rank),
        _sizes(row, "padding", rank, least=0),
        _sizes(row, "dilation", rank),
        groups,
        tuple(name for name in PASSES if name in passes or "all" in passes),
    )
    if min(layer.output) < 1:
        raise ValueError(f"the kernel of {by(weight)} is larger than the padded input")
    return layer


def _sizes(row: dict[str, str], column: str, count: int | None = None, least: int = 1) -> Sizes:
    parts = re.split(r"\s*[xX\N{MULTIPLICATION SIGN}]\s*", row[column])
    if not all(part.isdecimal() and int(part) >= least for part in parts):
        raise ValueError(f"{column} is {row[column]!r}, not whole numbers from {least} joined by x")
    if count is not None and len(parts) not in (1, count):
        raise ValueError(f"{column} is {row[column]!r}, but needs 1 or {count} numbers")
    return tuple(map(int, parts * count if count and len(parts) == 1 else parts))
