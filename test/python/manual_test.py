"""The examples on the manual's pages about the APIs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import partita
import pytest

DOCS = Path("docs").absolute()
PREFIX = Path(partita.__file__).absolute().parent
TOOLS = Path(sys.executable).parent
GLIBC = {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64"}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(DOCS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_python_page_runs():
    exec("\n".join(blocks("python.md", "python")), {})


@pytest.mark.parametrize(
    ("page", "language", "example"),
    [
        ("c-api.md", "c", "classify.c"),
        ("c-api.md", "cpp", "classify.cc"),
        ("deploying.md", "cmake", "CMakeLists.txt"),
    ],
)
def test_excerpts_are_from_the_examples(page, language, example):
    whole = " ".join((DOCS / "examples" / example).read_text().split())
    for block in blocks(page, language):
        assert " ".join(block.split()) in whole


def run_shell_block(index):
    script = f'cc() {{ {TOOLS}/clang -Wall -Werror "$@"; }}\n' + blocks("deploying.md", "sh")[index]
    environment = os.environ | {"PREFIX": str(PREFIX), "PATH": f"{TOOLS}:{os.environ['PATH']}"}
    environment.pop("PARTITA_PLUGIN_PATH", None)
    return output_of("bash", "-ec", script, env=environment)


def needed_by(binary):
    return set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of(TOOLS / "llvm-readelf", "-d", binary)))


def stripped_size(binary):
    output_of(TOOLS / "llvm-strip", binary, "-o", "stripped")
    return Path("stripped").stat().st_size


def test_the_c_example_builds_with_pkg_config_and_needs_only_the_runtime():
    assert run_shell_block(0).endswith("\n7\n")
    core, plugin = PREFIX / "lib/libpartita.so", PREFIX / "lib/libpartita_cpu_acc.so"
    assert needed_by(core) | needed_by(plugin) <= GLIBC
    assert stripped_size(core) <= 1_000_000
    assert stripped_size(core) + stripped_size(plugin) <= 1_500_000


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("make")), reason="needs CMake")
def test_an_application_that_cmake_installs_runs(monkeypatch):
    monkeypatch.delenv("PARTITA_PLUGIN_PATH", raising=False)
    settings = {
        "PREFIX_PATH": PREFIX,
        "INSTALL_PREFIX": Path("app").absolute(),
        "C_COMPILER": TOOLS / "clang",
        "CXX_COMPILER": TOOLS / "clang++",
        "EXE_LINKER_FLAGS": "-fuse-ld=lld",
    }
    words = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    output_of("cmake", "-S", "docs/examples", "-B", "build", *words)
    output_of("cmake", "--build", "build", "--target", "install")
    partita.compile("docs/examples/digits.onnx", backends="CpuAcc", cpu="native").save("digits")
    assert output_of("app/bin/classify", "digits") == "7\n"


def test_one_executable_holds_the_runtime_and_the_artifact():
    assert run_shell_block(1).endswith("\n7\n")
    assert needed_by("classify") <= GLIBC | {"libgcc_s"}
    assert stripped_size("classify") - Path("digits.partita").stat().st_size <= 1_500_000
    listing = ["--extern-only", "--defined-only", "--just-symbol-name", PREFIX / "lib/libpartita.a"]
    names = output_of(TOOLS / "llvm-nm", *listing).split()
    assert [name for name in names if not name.startswith("partita")] == []


def test_an_error_inside_the_static_library_reaches_a_c_program():
    flags = [f"-I{PREFIX}/include", PREFIX / "lib/libpartita.a", "-lm", "-lpthread", "-ldl"]
    output_of(TOOLS / "clang", "docs/examples/classify.c", *flags)
    done = subprocess.run(["./a.out", "missing"], capture_output=True, text=True)
    assert done.returncode == 1 and "missing: cannot open the file" in done.stderr


def test_the_cpp_example_reads_the_digit_in_three_ways():
    flags = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"]
    libraries = ["-fuse-ld=lld", "-lpartita_compiler", "-lpartita"]
    output_of(TOOLS / "clang++", "-std=c++20", "docs/examples/classify.cc", *flags, *libraries)
    assert output_of("./a.out", "docs/examples/digits.onnx") == "7\n7\n7\n"
