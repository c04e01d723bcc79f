"""The Linux system calls that `os` lacks. Each raises `OSError` where the kernel refuses."""

import ctypes
import fcntl
import ipaddress
import os
import socket
import struct
from functools import cache
from pathlib import Path

NAMESPACES = {
    "user": 0x10000000,
    "mnt": 0x00020000,
    "net": 0x40000000,
    "ipc": 0x08000000,
    "pid": 0x20000000,
}
READ_ONLY, BIND, RECURSIVE, PRIVATE = 0x1, 0x1000, 0x4000, 0x40000

_MOUNT_SETATTR = 442
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_CAPABILITY_VERSION = 0x20080522
# What lets root own, read and write any file, and change its user. Not mounting, or rebooting.
_FILE_CAPABILITIES = 0b11111111
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 0x1


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    result: int = getattr(_libc(), name)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def unshare() -> None:
    """Enter new namespaces. Only later children get the new process ids."""
    everything = sum(NAMESPACES.values())
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", everything - NAMESPACES["user"])
    except PermissionError:
        call("unshare", everything)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def join_namespaces(pid: int) -> None:
    theirs = {name: os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in NAMESPACES}
    if os.path.samestat(os.fstat(theirs["user"]), os.stat("/proc/self/ns/user")):
        os.close(theirs.pop("user"))
    for name, descriptor in theirs.items():
        call("setns", descriptor, NAMESPACES[name])
        os.close(descriptor)


def mount(source: Path | str, target: Path, kind: str = "", flags: int = 0, data: str = "") -> None:
    call("mount", os.fsencode(source), bytes(target), kind.encode(), flags, data.encode() or None)


def set_read_only(target: Path, read_only: bool) -> None:
    """To set it reaches the mounts below too. To clear it does not."""
    change = struct.pack("4Q", read_only, not read_only, 0, 0)
    below = _AT_RECURSIVE * read_only
    call("syscall", _MOUNT_SETATTR, _AT_FDCWD, bytes(target), below, change, len(change))


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """A user namespace grants them all. Root keeps those that its app may rely on."""
    kept = _FILE_CAPABILITIES if os.geteuid() == 0 else 0
    for number in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        if not kept >> number & 1:
            call("prctl", _PR_CAPBSET_DROP, number, 0, 0, 0)
    call(
        "capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), struct.pack("6I", kept, kept, *[0] * 4)
    )
    forbid_new_privileges()


def start_loopback() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def add_to_loopback(address: str, number: int) -> None:
    """Make `address` one of this network namespace's own. Each needs its own `number`."""
    parsed = ipaddress.ip_address(address)
    if parsed.is_loopback or parsed.is_unspecified:
        return
    if parsed.version == 6:
        family = socket.AF_INET6
        request = struct.pack("16sIi", parsed.packed, 128, socket.if_nametoindex("lo"))
    else:
        family = socket.AF_INET
        request = struct.pack("16sH2x4s16x", f"lo:{number}".encode(), family, parsed.packed)
    with socket.socket(family) as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFADDR, request)
