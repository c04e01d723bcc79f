import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.doors import needs_redis
from support.runs import ROOT


@needs_redis
def test_each_command_of_the_tutorial_exits_as_it_says(tmp_path):
    pytest.importorskip("fastapi")
    folder = shutil.copytree(ROOT / "examples" / "refunds", tmp_path / "refunds")
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    commands = re.findall(r"```sh\n(.*?)\s+# exit (\d)\n```", tutorial, re.DOTALL)
    assert len(commands) == tutorial.count("```sh") == 6
    assert (folder / "pyproject.toml").read_text() in tutorial
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, code in commands:
        # A search that ends at its finding must not end at the clock on a busy machine.
        command += " --seed 1 --runs 500" * ("--max-findings" in command)
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == int(code), f"{command}\n{done.stdout}{done.stderr}"
