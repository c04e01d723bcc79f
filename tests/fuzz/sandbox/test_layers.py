"""Whatever is done to a private folder, it goes back to how it was remembered."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from thawline.fuzz.sandbox.layers import Layer

paths = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
ACTS = {
    "write": lambda path, other, outside: path.write_text(str(other)),
    "mkdir": lambda path, other, outside: path.mkdir(parents=True),
    "remove": lambda path, other, outside: path.unlink(),
    "rmtree": lambda path, other, outside: shutil.rmtree(path),
    "rename": lambda path, other, outside: path.rename(other),
    "link": lambda path, other, outside: path.hardlink_to(other),
    "symlink": lambda path, other, outside: path.symlink_to(outside),
    "chmod": lambda path, other, outside: path.chmod(0o750),
}
changes = st.lists(st.tuples(st.sampled_from(sorted(ACTS)), paths, paths), max_size=8)


def listing(folder):
    found = [Path(top, name) for top, dirs, files in os.walk(folder) for name in dirs + files]
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in found}


def apply(changes, folder, outside):
    for act, *names in changes:
        path, other = (folder / name for name in names)
        if all(one.resolve().is_relative_to(folder) for one in (path.parent, other.parent)):
            with suppress(OSError):
                is_through_link = act in ("write", "chmod", "mkdir") and path.is_symlink()
                is_through_link or ACTS[act](path, other, outside)


@settings(max_examples=300)
@given(changes, st.lists(changes, min_size=1, max_size=3))
def test_it_goes_back_and_never_follows_a_link_out(loading, runs):
    with tempfile.TemporaryDirectory() as name:
        folder, outside = Path(name, "private").resolve(), Path(name, "outside").resolve()
        folder.mkdir()
        (outside / "b").mkdir(parents=True)
        (outside / "a").write_text("real")
        layer, real = Layer(folder, Path(name, "saved")), listing(outside)
        apply(loading, folder, outside)
        layer.remember()
        remembered = listing(folder)
        for run in runs:
            apply(run, folder, outside)
            layer.restore()
            assert (listing(folder), listing(outside)) == (remembered, real)
        assert not layer.restore()
