"""Runs a command as another kind of user, or on another kind of system, in namespaces of its own.

python isolation.py [ordinary] [no-namespaces] [mount=FOLDER:BYTES] -- COMMAND...
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from thawline.fuzz.sandbox import linux

THAWLINE = [sys.executable, "-c", "from thawline.fuzz.cli.main import main; main()"]
_DAEMON = 1  # A user whom every /etc/passwd knows, as initdb demands.


def isolated(*conditions):
    return [sys.executable, __file__, *conditions, "--"]


@cache
def has_namespaces():
    probe = [*isolated("ordinary", "mount=/tmp:4096"), "true"]
    return sys.platform == "linux" and not subprocess.run(probe, capture_output=True).returncode


def _become(number):
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", linux.NAMESPACES["user"] | linux.NAMESPACES["mnt"])
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{number} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{number} {group} 1")


def main(conditions, command):
    if "ordinary" in conditions:
        _become(_DAEMON)  # Its capabilities go with the `exec`.
    else:
        linux.call("unshare", linux.NAMESPACES["mnt"])
    linux.mount("none", Path("/"), flags=linux.RECURSIVE | linux.PRIVATE)
    for mount in (one.removeprefix("mount=") for one in conditions if one.startswith("mount=")):
        folder, _, size = mount.rpartition(":")
        linux.mount("tmpfs", Path(folder), "tmpfs", data=f"size={size}")
    if "no-namespaces" in conditions:
        assert "ordinary" in conditions  # So that the limit is that of this namespace alone.
        Path("/proc/sys/user/max_user_namespaces").write_text("0")
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :])
