"""Runs every benchmark of docs/performance.md, and writes the tables and charts into that page.

It takes about an hour on two cores, which must be otherwise idle. Build first, with ./test.sh.
"""

import argparse
import re
import sys
from pathlib import Path

from bench.page.sections import SECTIONS, Bench


def fill(page: str, name: str, table: str) -> str:
    """Replaces what stands between the section's two marks."""
    marks = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    filled, count = marks.subn(lambda found: f"{found[1]}\n{table}\n\n{found[2]}", page)
    if count != 1:
        raise ValueError(f"the page needs one pair of marks for {name}, and has {count}")
    return filled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--mnist", type=Path, required=True, help="a folder of MNIST's IDX files")
    add("--cifar", type=Path, required=True, help="a folder of CIFAR-10's binary files")
    add("--files", type=Path, help="a folder of the published ONNX files that are in no wheel")
    add("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="remake these alone")
    add("--build", type=Path, default=Path("build/release"), help="(%(default)s)")
    add("--page", type=Path, default=Path("docs/performance.md"), help="(%(default)s)")
    add("--out", type=Path, default=Path("build/bench"), help="for the full results (%(default)s)")
    options = parser.parse_args()
    for needed in (options.mnist, options.cifar, options.build / "specconv", options.page):
        if not needed.exists():
            parser.error(f"{needed} does not exist")
    options.out.mkdir(parents=True, exist_ok=True)
    data = options.mnist, options.cifar, options.files
    bench = Bench(options.build, options.out, options.page.parent, *data)
    for name in options.only:
        print(f"=== {name}", file=sys.stderr)
        table = SECTIONS[name](bench)
        page = options.page.read_text(encoding="utf-8")
        options.page.write_text(fill(page, name, table), encoding="utf-8")


if __name__ == "__main__":
    main()
