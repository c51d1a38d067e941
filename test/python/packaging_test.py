"""`./dev package` takes a minute, so this has it pack a small stand-in for the distribution."""

import shutil
import subprocess
import tarfile

from packaging import tags

from tools.build.install import PREFIX, stop_sharing_symbols
from tools.build.licenses import write_licenses
from tools.packaging.package import COMPILER_FILES, WHEEL_TAG, write_archive


def test_the_runtimes_archive_has_no_compiler(tmp_path):
    for name in "bin/partita", "lib/libpartita.so", "lib/libpartita_compiler.so":
        (tmp_path / "dist" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "dist" / name).write_text(name)
    with tarfile.open(write_archive("p", tmp_path / "dist", tmp_path, COMPILER_FILES)) as archive:
        files = {entry.name for entry in archive if entry.isfile()}
    assert {name for name in files if "/licenses/" not in name} == {
        "p/LICENSE",
        "p/lib/libpartita.so",
    }


def test_the_bundled_cpp_library_shares_no_variable_with_the_systems(tmp_path):
    copy = tmp_path / "libstdc++.so"
    shutil.copyfile(PREFIX / "lib/libstdc++.so.6", copy)

    def symbols():
        listing = subprocess.check_output([PREFIX / "bin/llvm-readelf", "--dyn-syms", copy])
        return listing.split()

    before = symbols()
    stop_sharing_symbols(copy)
    assert b"UNIQUE" in before
    assert symbols() == [b"WEAK" if word == b"UNIQUE" else word for word in before]


def test_the_wheel_is_for_the_pythons_that_can_load_it():
    (tag,) = tags.parse_tag(WHEEL_TAG)

    def suits(minor, abi):
        own = tags.cpython_tags((3, minor), [abi], [tag.platform])
        return tag in {*own, *tags.compatible_tags((3, minor), f"cp3{minor}", [tag.platform])}

    assert all(suits(minor, f"cp3{minor}") for minor in range(10, 15))
    assert not suits(9, "cp39") and not suits(14, "cp314t")
    assert tag not in set(tags.compatible_tags((3, 11), "pp311", [tag.platform]))


def test_a_licence_comes_from_a_wheel_too(tmp_path):
    write_licenses(tmp_path)
    assert "Apache License" in (tmp_path / "onnx/LICENSE").read_text()
