"""The app as a worker holds it."""

import importlib
from typing import Any

from thawline.fuzz.apps.catalog import APPS
from thawline.fuzz.targets.target import GENERATED, Target
from thawline.fuzz.worker.guarding import Saver
from thawline.models.moves import Setup


class BuiltIn:
    def __init__(self, target: Target) -> None:
        generated = target.app == GENERATED
        module = "thawline.fuzz.apps.generated" if generated else APPS[target.app].module
        self._build = importlib.import_module(module).build

    def build(self, saver: Saver, setup: Setup) -> Any:
        program = () if setup.program is None else (setup.program,)
        return self._build(saver, setup.use_async, *program)
