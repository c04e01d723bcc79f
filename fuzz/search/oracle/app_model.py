"""What an app should do, and how callers treat it."""

from typing import Protocol

from thawline.fuzz.config.target import GENERATED, Target
from thawline.fuzz.driver.patient_caller import AppUse
from thawline.models.apps.catalog import APPS, generated_app
from thawline.models.moves import Setup
from thawline.models.reference import Reference


class AppModel(AppUse, Protocol):
    """A built-in app's written model, or the one that was learnt from a user's graph."""

    @property
    def reference(self) -> Reference: ...


def built_in(target: Target, setup: Setup) -> AppModel:
    return generated_app(setup.program) if target.app == GENERATED else APPS[target.app]
