"""Builds the private view: a second root in which an overlay covers every mounted folder."""

import os
import re
import shutil
import stat
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from thawline.fuzz.sandbox import linux
from thawline.fuzz.sandbox.layers import Layer

_COPIED_BYTES_MAX = 32 << 20
_SEARCHED_ENTRIES_MAX = 20_000
_DEVICES = re.compile(r"null|zero|full|u?random|tty|nvidia.*|dri|kfd")
_KERNELS_OWN = (Path("/proc"), Path("/sys"), Path("/dev"))


class PrivateView:
    """Build it only in a mount namespace of its own, where it makes the real mounts read-only."""

    def __init__(self, folder: Path, writable: Sequence[Path], likely: Sequence[Path]) -> None:
        """`likely` are folders that an app may well write in, with its own first."""
        self.root = folder / "root"
        self.layers: list[Layer] = []
        self._folder = folder
        self._made = 0
        self._mounts = _mount_points()
        self._has_one_user = Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]
        self._foreign = sorted(set(_foreign_entries(likely))) if self._has_one_user else []
        linux.mount("none", Path("/"), flags=linux.RECURSIVE | linux.PRIVATE)
        linux.set_read_only(Path("/"), True)
        self._make_room()
        self.root.mkdir()
        self._mirror(Path("/"))
        self._add_devices()
        self.bind(Path("/sys"), Path("/sys"))
        linux.mount("proc", self.inside(Path("/proc")), "proc", linux.READ_ONLY)
        for path in writable:
            self.bind(path, path)
            linux.set_read_only(self.inside(path), False)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def bind(self, real: Path, path: Path) -> None:
        """Show the real thing at `path`. A socket can be connected to only so."""
        if not self.inside(path).exists():
            self.inside(path).touch()
        linux.mount(real, self.inside(path), flags=linux.BIND | linux.RECURSIVE)

    def add_hosts(self, addresses: Mapping[str, Sequence[str]]) -> None:
        """No name server can be reached from inside."""
        real, own = Path("/etc/hosts"), self._folder / "hosts"
        lines = [f"{address} {host}\n" for host, found in addresses.items() for address in found]
        listed = real.read_bytes() if real.exists() else b""
        own.write_bytes(
            "".join(lines).encode() + listed + f"\n127.0.1.1 {os.uname()[1]}\n".encode()
        )
        self.bind(own, real.resolve())

    def _make_room(self) -> None:
        """In memory, unless tmpfs lacks the attributes that an overlay needs (before Linux 6.6)."""
        linux.mount("tmpfs", self._folder, "tmpfs", data="mode=0700")
        try:
            os.setxattr(self._folder, "user.thawline", b"")
        except OSError:
            linux.call("umount", bytes(self._folder))
            linux.mount(self._folder, self._folder, flags=linux.BIND)
            linux.set_read_only(self._folder, False)

    def _mirror(self, path: Path) -> None:
        if path in _KERNELS_OWN:
            return
        if not os.path.isdir(path):
            self._mirror_file(path)
            return
        below = [mount for mount in self._mounts if path in mount.parents]
        try:
            self._overlay(path, path)
            parts = [mount for mount in below if not set(mount.parents) & set(below)]
        except OSError:
            if not below:  # Not every file system can be overlaid.
                self._show_read_only(path)
                return
            # Only root may overlay a folder with a mount below it, as that uncovers what it hides.
            parts = self._overlay_entries(path)
        for part in parts:
            self._mirror(part)

    def _mirror_file(self, path: Path) -> None:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _COPIED_BYTES_MAX:
                shutil.copy(path, self.inside(path))
                return
        if os.path.isfile(path):
            self._show_read_only(path)

    def _show_read_only(self, path: Path) -> None:
        with suppress(OSError):  # What this user cannot reach stays empty.
            self.bind(path, path)

    def _overlay_entries(self, path: Path) -> list[Path]:
        """Overlay a copy of the folder's own entries. Gives those that are still to be mirrored."""
        copy, parts = self._new_folder(), []
        with suppress(PermissionError):
            for entry in path.iterdir():
                if entry.is_symlink():
                    (copy / entry.name).symlink_to(entry.readlink())
                    continue
                if os.path.isdir(entry):
                    (copy / entry.name).mkdir()
                parts.append(entry)
        self._overlay(copy, path)
        return parts

    def _overlay(self, lower: Path, path: Path) -> None:
        upper, work, merged, saved = (self._new_folder() for _ in range(4))
        shutil.copymode(path, upper)
        if not self._has_one_user:
            os.chown(upper, path.stat().st_uid, path.stat().st_gid)
        for entry in self._foreign if lower == path else ():
            if path in entry.parents:
                _adopt(entry, upper / entry.relative_to(path))
        # By descriptor, since a path may hold the commas and colons that separate options.
        names = {"lowerdir": lower, "upperdir": upper, "workdir": work}
        opened = {name: os.open(folder, os.O_PATH) for name, folder in names.items()}
        options = [f"{name}=/proc/self/fd/{number}" for name, number in opened.items()]
        options += ["volatile"] + ["userxattr"] * self._has_one_user
        try:
            linux.mount("overlay", merged, "overlay", data=",".join(options))
        finally:
            for number in opened.values():
                os.close(number)
        # The layer keeps the first mount, below which nothing real will be mounted.
        linux.mount(merged, self.inside(path), flags=linux.BIND)
        self.layers.append(Layer(merged, saved, upper, lower))

    def _add_devices(self) -> None:
        """Only those through which nothing real changes: no disk, serial port or terminal."""
        real, copy = Path("/dev"), self._new_folder()
        devices = [entry for entry in real.iterdir() if _DEVICES.fullmatch(entry.name)]
        for name in ("shm", "pts", *(entry.name for entry in devices if entry.is_dir())):
            (copy / name).mkdir()
        (copy / "fd").symlink_to("/proc/self/fd")
        (copy / "ptmx").symlink_to("pts/ptmx")
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            (copy / name).symlink_to(f"fd/{number}")
        self._overlay(copy, real)
        for device in devices:
            self.bind(device, device)
        linux.mount("devpts", self.inside(real / "pts"), "devpts", data="ptmxmode=0666")
        self._mirror(real / "shm")

    def _new_folder(self) -> Path:
        self._made += 1
        (folder := self._folder / str(self._made)).mkdir()
        return folder


def _mount_points() -> list[Path]:
    def unescaped(field: bytes) -> Path:
        return Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda o: bytes([int(o[1], 8)]), field)))

    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return sorted({unescaped(line.split()[4]) for line in lines})


def _foreign_entries(likely: Sequence[Path]) -> Iterator[Path]:
    """What the app may write, or must pass through, and another user or group owns.

    In a user namespace an overlay cannot copy those, so they are copied beforehand.
    """
    own = os.geteuid(), os.getegid()
    for path in (*likely, *islice(_walk(likely[0]), _SEARCHED_ENTRIES_MAX)):
        with suppress(OSError):
            found = path.lstat()
            is_small = stat.S_ISREG(found.st_mode) and found.st_size <= _COPIED_BYTES_MAX
            is_foreign = (found.st_uid, found.st_gid) != own
            # An owner whom the namespace does not know looks like `nobody`.
            may_be_foreign = is_foreign or own[0] == 65534
            if path in likely or (
                may_be_foreign
                and (is_small or stat.S_ISDIR(found.st_mode))
                and os.access(path, os.W_OK)
            ):
                yield from (path, *path.parents)


def _walk(top: Path) -> Iterator[Path]:
    """Nearest first, and not through the folders of tools."""
    waiting = deque([top])
    while waiting:
        with suppress(OSError):
            for entry in os.scandir(waiting.popleft()):
                yield Path(entry.path)
                is_tools = entry.name.startswith(".") or entry.name in ("node_modules", "venv")
                if entry.is_dir(follow_symlinks=False) and not is_tools:
                    waiting.append(Path(entry.path))


def _adopt(entry: Path, copy: Path) -> None:
    with suppress(OSError):
        if entry.is_dir():
            copy.mkdir()
        else:
            shutil.copyfile(entry, copy)
        shutil.copymode(entry, copy)
