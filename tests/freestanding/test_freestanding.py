"""The core needs no operating system, and a planted violation fails each check of that."""

import re
import shutil
import signal
import subprocess

import pytest

import archive
from builds import BUILD, CORE, HERE, ROOT

STACK_LIMIT_BYTES = 64 * 1024


@pytest.fixture
def plant(compiler, tmp_path):
    """Makes an archive of the given source, alone or added to a copy of another."""

    def make(source, into=None):
        planted = tmp_path / "planted.a"
        planted.unlink(missing_ok=True)
        if into:
            shutil.copy(into, planted)
        code = tmp_path / "planted.o"
        command = [*compiler, "-x", "c++", "-fno-exceptions", "-w", "-c", "-", "-o", code]
        subprocess.run(command, input=source, text=True, check=True)
        archiver = archive.output_of(*compiler, "-print-prog-name=ar").strip()
        subprocess.run([archiver, "qcs", planted, code], check=True)
        return planted

    return make


CALLS_MALLOC = "void* grab() { return __builtin_malloc(1); }"


def test_imports_only_the_memory_functions(compiler, plant):
    assert archive.forbidden_imports(CORE, compiler) == []
    assert archive.forbidden_imports(plant(CALLS_MALLOC, into=CORE), compiler) == ["malloc"]


def test_the_enclave_imports_only_what_the_sdk_has(compiler):
    trusted = BUILD / "tests/enclave/libstand_in_trusted.a"
    formats = BUILD / "enclave/libspecconv_enclave_formats.a"
    if not trusted.exists():
        pytest.skip("this build has no enclave")
    imports = {
        name for part in (trusted, formats) for name in archive.forbidden_imports(part, compiler)
    }
    imports -= {name for part in (trusted, formats, CORE) for name in archive.exported_names(part)}
    assert {name for name in imports if not name.startswith("sgx_")} - {"memcmp"} == {
        "calloc",
        "free",
    }


def test_links_without_the_standard_libraries(compiler, plant, tmp_path):
    assert archive.errors_linking_without_libraries(CORE, compiler, tmp_path) == []
    planted = plant(CALLS_MALLOC, into=CORE)
    assert "malloc" in str(archive.errors_linking_without_libraries(planted, compiler, tmp_path))


def test_has_no_static_constructors(plant):
    assert archive.static_constructors(CORE) == []
    assert archive.static_constructors(plant("int detect(); int width = detect();"))


def test_has_no_thread_locals(plant):
    assert archive.thread_locals(CORE) == []
    assert "scratch" in archive.thread_locals(plant("thread_local int scratch;"))


def test_has_no_ifuncs(plant):
    assert archive.ifuncs(CORE) == []
    source = r'asm(".type chosen, %gnu_indirect_function\n.globl chosen\nchosen:");'
    assert archive.ifuncs(plant(source)) == ["chosen"]


def test_kernels_stay_in_the_namespace_of_their_instruction_set(plant):
    assert any(archive.INSTRUCTION_SET.search(name) for name in archive.exported_names(CORE))
    assert archive.shared_kernel_code(CORE) == []
    source = """
        inline float twice(float x) { return x + x; }
        namespace specconv::kernels::avx2 { float RUN(float x) { return twice(x); } }"""
    for name in ("run", "run" * 500):
        assert archive.shared_kernel_code(plant(source.replace("RUN", name))) == ["twice(float)"]


@pytest.mark.usefixtures("native_x86")
def test_has_no_instruction_that_an_enclave_forbids(plant):
    assert archive.illegal_instructions(CORE) == []
    forbidden = ["cpuid", "syscall", "rdtsc", "rdtscp", "int $0x80", "rep outsb", "mov %eax, %fs"]
    for instruction in forbidden:
        assert archive.illegal_instructions(plant(f'asm("{instruction}");')), instruction


@pytest.fixture
def run_sandboxed(native_x86, compiler, tmp_path):
    """Runs sandboxed.c on the core, with any statements planted in each sc_conv_run()."""

    def run(planted=""):
        wrapper = tmp_path / "wrapper.c"
        wrapper.write_text(f"""
            #include <specconv/conv.h>
            #include <unistd.h>
            __typeof__(sc_conv_run) __real_sc_conv_run;
            sc_status __wrap_sc_conv_run(const sc_conv_plan* plan, sc_passes passes,
                const sc_conv_tensors* tensors, const sc_context* context, sc_error* error) {{
              {planted}
              return __real_sc_conv_run(plan, passes, tensors, context, error);
            }}""")
        program = tmp_path / "sandboxed"
        sources = ["-x", "c", HERE / "sandboxed.c", wrapper, "-x", "none", CORE]
        # Binding symbols on first use would count the loader's stack as the core's.
        flags = [f"-I{ROOT / 'include'}", "-Wl,--wrap=sc_conv_run", "-Wl,-z,now"]
        subprocess.run([*compiler, *flags, *sources, "-o", program], check=True)
        return subprocess.run([program], stdout=subprocess.PIPE, text=True, cwd=tmp_path)

    return run


def stack_bytes(run):
    assert run.returncode == 0, run.stdout
    return int(re.fullmatch(r"(\d+) bytes of stack\n", run.stdout)[1])


def test_trains_with_no_system_call_in_under_64_kib_of_stack(run_sandboxed):
    used = stack_bytes(run_sandboxed())
    print(f"the core used {used} bytes of stack")
    assert used < STACK_LIMIT_BYTES


def test_a_planted_system_call_kills_the_sandbox(run_sandboxed):
    assert -run_sandboxed("getppid();").returncode in (signal.SIGKILL, signal.SIGSYS)


def test_a_planted_array_breaks_the_stack_limit(run_sandboxed):
    planted = "volatile char tile[64 * 1024]; tile[0] = 0;"
    assert stack_bytes(run_sandboxed(planted)) >= STACK_LIMIT_BYTES
