"""Installs the package in each way, outside the checkout, and uses it. Run `make test-packages`."""

import os
import subprocess
import sys
import venv

import pytest
from support import JOB, ROOT

USE = """
import importlib.resources, reapkit, socket, sys, time
assert reapkit.__file__.startswith(sys.prefix)
for name in ("py.typed", "_native.pyi"):
    assert importlib.resources.files(reapkit).joinpath(name).is_file()
with reapkit.Reclaimer(sys.argv[1]) as reclaimer, reapkit.IdleReaper() as idle:
    idle.touch("broker", conn := socket.socket(), 1)
    while not idle.sweep():
        time.sleep(0.01)
    print(reclaimer.reclaim("held", "queue:default", sys.argv[2]).verdict, conn.fileno())
"""


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


SOURCES = {
    "wheel": lambda: built("reapkit-*-cp310-abi3-*.whl"),
    "sdist": lambda: built("reapkit-*.tar.gz"),
    "git": lambda: f"git+{ROOT.as_uri()}#subdirectory=bindings/python",
}


@pytest.mark.parametrize("source", SOURCES)
def test_an_install_reclaims_a_job_and_closes_a_connection(source, tmp_path, url, db):
    # The installs share compiled dependencies, but each must compile the sources that it carries.
    if "CARGO_TARGET_DIR" in os.environ:
        crates = [f"--package=reapkit{part}" for part in ("", "-fork", "-python")]
        subprocess.run(["cargo", "clean", "--quiet", *crates], cwd=ROOT, check=True)
    venv.create(tmp_path, symlinks=True)
    python = tmp_path / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    # A release build of the core for each source would take minutes, and prove no more.
    building = {**os.environ, "MATURIN_PEP517_ARGS": "--profile dev"}
    install = [*pip, "install", "--quiet", SOURCES[source]()]
    subprocess.run(install, cwd=tmp_path, env=building, check=True)

    db.lpush("held", JOB)
    output = subprocess.check_output(
        [python, "-c", USE, url, JOB], cwd=tmp_path, env={}, timeout=60
    )
    assert output == b"requeued -1\n"
    assert db.lrange("queue:default", 0, -1) == [JOB]
