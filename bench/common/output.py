"""Tables, CSV files and charts."""

import argparse
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

Row = dict[str, str | float | None]


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, default=2, help="for each side (default: 2)")
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="results' folder (%(default)s)"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def cell(value: str | float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).replace("|", r"\|")


def markdown(rows: Sequence[Row]) -> str:
    """Leaves out the columns that no row fills."""
    names = [name for name in _columns(rows) if any(row.get(name) is not None for row in rows)]
    table = [names, *([cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in table)


def publish(stem: Path, rows: Sequence[Row], *paragraphs: str) -> None:
    """Prints the paragraphs, and saves them with the rows."""
    print(*paragraphs, sep="\n\n")
    save(stem, rows, *paragraphs)


def save(stem: Path, rows: Sequence[Row], *paragraphs: str) -> None:
    """Writes the paragraphs to STEM.md, and the rows to STEM.csv."""
    text = "\n\n".join(paragraphs)
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.md").write_text(f"{text}\n", encoding="utf-8")
    with Path(f"{stem}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _columns(rows))
        writer.writeheader()
        writer.writerows(rows)


def publish_groups(stem: Path, title: str, label: str, groups: Mapping[str, Sequence[Row]]) -> int:
    """Publishes the rows and each group's mean speed-up. Returns 1 if any row is not correct."""
    rows = [row for members in groups.values() for row in members]
    ratios = [column for column in rows[0] if column in ("speed-up", "int16 speed-up")]
    means = [
        {label: group, **geometric_means(members, ratios)} for group, members in groups.items()
    ]
    publish(stem, rows, f"{title}.", markdown(rows), markdown(means))
    return 0 if all(row["correct"] == "yes" for row in rows) else 1


def numbers(rows: Sequence[Row], column: str) -> list[float]:
    return [value for row in rows if isinstance(value := row.get(column), float)]


def geometric_means(rows: Sequence[Row], columns: Sequence[str]) -> Row:
    filled = {column: numbers(rows, column) for column in columns}
    return {column: geometric_mean(values) if values else None for column, values in filled.items()}


def speed_up_chart(path: Path, title: str, groups: Mapping[str, Sequence[Row]], label: str) -> None:
    """A bar from 1x to each row's speed-up, on a log scale, coloured by group."""
    from matplotlib.figure import Figure

    names = [str(row[label]) for rows in groups.values() for row in rows]
    figure = Figure(figsize=(9, 1.6 + 0.21 * len(names)), layout="constrained")
    axes = figure.subplots()
    first = 0
    for group, rows in groups.items():
        ratios = numbers(rows, "speed-up")
        places = range(first, first + len(rows))
        drawn = axes.barh(places, [ratio - 1 for ratio in ratios], left=1, label=group)
        axes.bar_label(drawn, [f"{cell(ratio)}x" for ratio in ratios], padding=2, fontsize=8)
        first += len(rows)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("speed-up over PyTorch")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=9)
    legend = figure.legend(loc="outside right center", fontsize=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=110)


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))
