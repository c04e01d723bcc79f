"""Has the kernel deny writes, connections and signals. It binds C code and child processes too."""

import os
import struct
import sys
from collections.abc import Iterable

from thawline.fuzz.sandbox import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_RULE, _PORT_RULE = 1, 2
_WRITE_FILE, _TRUNCATE, _REFER = 1 << 1, 1 << 14, 1 << 13
_REMOVE_AND_MAKE = 0b1_1111_1111_0000
_CONNECT_TCP = 1 << 1
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


def version() -> int:
    """0 where there is no Landlock."""
    if sys.platform != "linux":
        return 0
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(writable: Iterable[str], ports: Iterable[int]) -> None:
    """For this thread and all that it starts, for good. An older kernel denies less."""
    known = version()
    on_files = _WRITE_FILE | _TRUNCATE * (known >= 3)
    on_folders = on_files | _REMOVE_AND_MAKE | _REFER * (known >= 2)
    handled = struct.pack(
        "3Q", on_folders, _CONNECT_TCP * (known >= 4), _ABSTRACT_SOCKETS_AND_SIGNALS * (known >= 6)
    )
    rules = linux.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in filter(os.path.exists, writable):
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", on_folders if os.path.isdir(path) else on_files, descriptor)
        linux.call("syscall", _ADD_RULE, rules, _PATH_RULE, rule, 0)
        os.close(descriptor)
    for port in ports if known >= 4 else ():
        linux.call(
            "syscall", _ADD_RULE, rules, _PORT_RULE, struct.pack("2Q", _CONNECT_TCP, port), 0
        )
    linux.forbid_new_privileges()
    linux.call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)
