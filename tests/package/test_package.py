"""The three ways to get poold's C++ parts, each used from outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2]
CMAKE = os.environ.get("POOLD_CMAKE", "cmake")
IN_PROCESS = """
#include <iostream>
#include "poold/plan.h"
int main() {
  const float x[] = {1, 2, 3, 6};
  const auto result = poold::Pool({{poold::Operation::kAverage, poold::Layout::kChannelsFirst,
                                    poold::GlobalWindow{}}, poold::View(x, {1, 1, 4})});
  std::cout << result->y.values<float>()[0];
}
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_consumer(folder, get_poold, *options, with_core=False):
    """Builds the quickstart, and a program on poold::core if asked to. Returns the build tree."""
    folder.mkdir()
    shutil.copy(SOURCE / "client/examples/quickstart.cc", folder)
    (folder / "in_process.cc").write_text(IN_PROCESS)
    programs = {"quickstart": "client"} | ({"in_process": "core"} if with_core else {})
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(consumer)\n{get_poold}\n"
        + "".join(
            f"add_executable({name} {name}.cc)\ntarget_link_libraries({name} poold::{library})\n"
            for name, library in programs.items()
        )
    )
    build = folder / "build"
    run(CMAKE, "-S", folder, "-B", build, "-G", "Ninja", "-DCMAKE_CXX_FLAGS=-DNDEBUG", *options)
    run(CMAKE, "--build", build, "--parallel", os.cpu_count())
    return build


def check_prefix(prefix, tmp_path, start_server):
    assert (prefix / "share/poold/proto/poold/v1/pooling.proto").is_file()
    build = build_consumer(
        tmp_path / "consumer",
        "find_package(poold 0.1 REQUIRED COMPONENTS client core)",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        with_core=True,
    )
    server = start_server(program=prefix / "bin/poold")
    assert run(build / "quickstart", server.address).split() == ["6", "8", "14", "16"]
    assert run(build / "in_process") == "3"
    assert "threads" in run(prefix / "bin/poolctl", "info", "--server", server.address).lower()


def test_installed_package(bin_dir, tmp_path, start_server):
    run(CMAKE, "--install", bin_dir.parent, "--prefix", tmp_path / "prefix")
    check_prefix(tmp_path / "prefix", tmp_path, start_server)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_debian_package(bin_dir, tmp_path, start_server):
    cpack = Path(shutil.which(CMAKE)).with_name("cpack")
    run(cpack, "--config", bin_dir.parent / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("poold_*.deb")
    assert "libgrpc++" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_prefix(tmp_path / "root/usr", tmp_path, start_server)


@pytest.mark.skipif(not (SOURCE / ".git").exists(), reason="needs a git checkout")
def test_git_url_needs_only_the_clients_libraries(tmp_path, server):
    commit = run("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
    build = build_consumer(
        tmp_path / "consumer",
        "include(FetchContent)\n"
        f"FetchContent_Declare(poold GIT_REPOSITORY {SOURCE.as_uri()} GIT_TAG {commit})\n"
        "FetchContent_MakeAvailable(poold)",
        *(
            f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
            for name in ("TBB", "hwy", "prometheus-cpp", "spdlog", "CLI11", "GTest")
        ),
    )
    assert run(build / "quickstart", server.address).split() == ["6", "8", "14", "16"]
