"""Runs clang-tidy once on each source file of a configured build, or on the files named.

A file passes at once if it has passed before with the same text, headers, flags and checks.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "specconv/tidy"
# Earlier versions also search the system's headers, which takes three times as long.
TIDY = "clang-tidy-22"


def fingerprint(command: dict[str, str], checks: bytes) -> str:
    words = shlex.split(command["command"])
    del words[(at := words.index("-o")) : at + 2]
    # This pastes in the headers, and leaves macros and comments as they are.
    pasted = subprocess.run(
        [*words, "-E", "-frewrite-includes"], cwd=command["directory"], capture_output=True
    )
    text = command["command"].encode() + pasted.stdout
    return hashlib.sha256(checks + text.replace(bytes(ROOT), b"")).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("files", type=Path, nargs="*")
    arguments = parser.parse_args()

    # A kernel has a command for each instruction set, of which the last and widest is kept.
    commands = {
        Path(command["file"]).resolve(): command
        for command in json.loads((arguments.build / "compile_commands.json").read_text())
        if not command["file"].endswith(".cu")  # the simulated GPU includes the same headers
    }
    files = arguments.files or [file for file in commands if file.is_relative_to(ROOT)]

    checks = subprocess.check_output([TIDY, "--version"])
    for path in subprocess.check_output(
        ["git", "ls-files", "*.clang-tidy"], cwd=ROOT, text=True
    ).split():
        checks += (ROOT / path).read_bytes()
    # OpenMP's header comes with the compiler, which is of another version.
    headers = subprocess.check_output(["clang", "-print-file-name=include"], text=True).strip()
    CACHE.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: Path) -> bool:
            mark = CACHE / fingerprint(commands[file.resolve()], checks)
            if mark.exists():
                return True
            command = [TIDY, "--quiet", f"--extra-arg=-idirafter{headers}", "-p", folder, str(file)]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode != 0:
                print(run.stdout or run.stderr, end="", flush=True)
            else:
                mark.touch()
            return run.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = sum(pool.map(passes, files))
    print(f"clang-tidy passed {passed} of {len(files)} files")
    return 0 if passed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
