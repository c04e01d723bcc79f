import shutil

import pytest

from support.runs import ROOT

MODULES = ROOT / "node_modules"

needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (MODULES / "tsx").exists()),
    reason="Node, or the packages of package.json, are not installed",
)


def link_packages(folder, without=(), **instead):
    """Gives the folder the repository's packages, some by another name."""
    for package in [*MODULES.glob("[a-z]*"), *MODULES.glob("@*/*")]:
        name = str(package.relative_to(MODULES))
        if name not in without:
            link = folder / "node_modules" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(MODULES / instead.get(name, name))
