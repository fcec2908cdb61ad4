"""Finds what would stop the core archive from working without an operating system.

Each check returns its findings, so an empty list is a pass.
"""

import re
import subprocess
from dataclasses import dataclass

MEMORY_FUNCTIONS = {"memcpy", "memmove", "memset"}
STACK_PROTECTOR = {"__stack_chk_fail", "__stack_chk_guard"}
MADE_BY_THE_LINKER = {"_GLOBAL_OFFSET_TABLE_"}

# readelf leaves a very long name mangled.
SETS = "sse2|avx2|avx512|avx512_bf16|modelled_bf16|neon|scalar"
INSTRUCTION_SET = re.compile(rf"\b({SETS})::|8specconv7kernels\d+({SETS})[\dL]")

# What SGX forbids in an enclave, in objdump's spelling, with any prefixes and size suffix.
ILLEGAL_IN_AN_ENCLAVE = re.compile(
    r"""^\s*[0-9a-f]+:\t(?:(?:rep\w*|rex\S*|data16|lock)\ )*
    ( (?: cpuid|getsec|rdpmc|rdtscp?|sgdt|sidt|sldt|str|vmcall|vmfunc|encls
        | ins?|outs?|lcall|ljmp|lret|int|into|iret|l[defgs]s|lar|verr|verw|syscall|sysenter
      )[bwlq]?\b
    | (?:mov\w?\ +\S+,|pop\w?\ +)%[defgs]s$
    )""",
    re.MULTILINE | re.VERBOSE,
)


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@dataclass(frozen=True)
class Symbol:
    name: str
    kind: str
    binding: str
    defined: bool


def members(archive):
    """Each object's symbols. Objects of different instruction sets share their names."""
    row = re.compile(r"^ *\d+: \S+ +\S+ (\S+) +(\S+) +\S+ +(\S+) (.+)$", re.MULTILINE)
    listing = output_of("readelf", "--syms", "--wide", "--demangle", archive)
    listing = listing.replace("<OS specific>: 10", "IFUNC")  # in an object from Clang
    found = [
        [
            Symbol(name, kind, binding, section != "UND")
            for kind, binding, section, name in row.findall(part)
        ]
        for part in listing.split("\nFile: ")[1:]
    ]
    assert any(found), f"no symbols in {archive}"
    return found


def symbols(archive):
    return [symbol for member in members(archive) for symbol in member]


def exported_names(archive):
    return {s.name for s in symbols(archive) if s.defined and s.binding != "LOCAL"}


def is_x86(compiler):
    return output_of(*compiler, "-dumpmachine").startswith("x86_64")


def runtime_helpers(compiler):
    """Division, and arithmetic that the CPU lacks. On x86-64 the core may use none."""
    return [] if is_x86(compiler) else [output_of(*compiler, "-print-libgcc-file-name").strip()]


def forbidden_imports(archive, compiler):
    allowed = MEMORY_FUNCTIONS | STACK_PROTECTOR | MADE_BY_THE_LINKER | exported_names(archive)
    for library in runtime_helpers(compiler):
        allowed |= exported_names(library)
    return sorted({s.name for s in symbols(archive) if not s.defined} - allowed)


def static_constructors(archive):
    sections = output_of("readelf", "--sections", "--wide", archive)
    return re.findall(r"\] (\.(?:(?:pre)?init_array|fini_array|ctors|dtors)\S*)", sections)


def thread_locals(archive):
    return [symbol.name for symbol in symbols(archive) if symbol.kind == "TLS"]


def ifuncs(archive):
    return [symbol.name for symbol in symbols(archive) if symbol.kind == "IFUNC"]


def shared_kernel_code(archive):
    """Functions of which the linker could keep an AVX copy for a CPU without AVX."""
    found = []
    for member in members(archive):
        defined = [symbol for symbol in member if symbol.defined]
        if any(INSTRUCTION_SET.search(symbol.name) for symbol in defined):
            found += [
                s.name
                for s in defined
                if s.kind == "FUNC" and s.binding != "LOCAL" and not INSTRUCTION_SET.search(s.name)
            ]
    return found


def illegal_instructions(archive):
    code = output_of("objdump", "--disassemble", "--no-show-raw-insn", archive)
    return ILLEGAL_IN_AN_ENCLAVE.findall(code)


def errors_linking_without_libraries(archive, compiler, folder):
    """Links every object, given only the symbols that the core is allowed."""
    given = [f"-Wl,--defsym={name}=0x1000" for name in MEMORY_FUNCTIONS | STACK_PROTECTOR]
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    command = [*compiler, "-nostdlib", "-static", "-Wl,--entry=sc_version", *given, *whole]
    command += runtime_helpers(compiler)
    link = subprocess.run([*command, "-o", folder / "linked"], capture_output=True, text=True)
    return link.stderr.splitlines() if link.returncode != 0 else []
