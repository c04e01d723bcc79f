"""The whole command, for each kind of user and system."""

import os
import shlex
import subprocess

import pytest

from support.isolation import THAWLINE, has_namespaces, isolated
from support.small_apps import approval

pytestmark = pytest.mark.skipif(not has_namespaces(), reason="this system has no namespaces")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")

FUZZ = [*THAWLINE, "fuzz", "app.py:graph", "--answer", '"yes"', "--max-findings", "1"]
PURGE = """
    @tool
    def purge() -> str:
        "Delete the files."
        for name in ("here.txt", "mounted/there.txt"):
            open(name, "a").close()
            os.remove(name)
        return "done"
"""


def purge(folder, conditions, **environment):
    """Also lists the files afterwards, since the mount is gone when the namespace is."""
    (folder / "app.py").write_text(approval("purge.invoke({})", PURGE))
    (folder / "mounted").mkdir()
    script = (
        f"echo 1 > here.txt; echo 2 > mounted/there.txt; {shlex.join(FUZZ)} 2>&1;"
        ' echo "exit $?" $(cat here.txt mounted/there.txt)'
    )
    command = [*isolated(*conditions, f"mount={folder}/mounted:65536"), "sh", "-c", script]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    return done.stdout


@pytest.mark.parametrize("user", [pytest.param("root", marks=as_root), "ordinary"])
def test_in_a_view_the_duplicate_is_found_and_every_mount_keeps_its_files(tmp_path, user):
    printed = purge(tmp_path, [user])
    assert "duplicate-effect: purge" in printed and printed.endswith("exit 1 1 2\n")


@pytest.mark.parametrize(
    ("conditions", "level"),
    [pytest.param(["root"], "landlock", marks=as_root), (["ordinary", "no-namespaces"], "")],
)
def test_without_one_the_function_and_the_flag_are_named(tmp_path, conditions, level):
    printed = purge(tmp_path, conditions, THAWLINE_SANDBOX=level)
    assert "--stub app.py:purge" in printed and "--writable here.txt" in printed
    assert printed.endswith("exit 2 1 2\n")


@pytest.mark.parametrize("size", [4096, 20 << 20])
def test_a_full_temporary_folder_is_exit_2(tmp_path_factory, size):
    folder = tmp_path_factory.mktemp("t")
    command = [*isolated("ordinary", f"mount=/var/tmp:{size}"), *THAWLINE, "fuzz", "--runs", "3"]
    environment = os.environ | {"TMPDIR": "/var/tmp"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "the temporary folder /var/tmp is full" in done.stderr
