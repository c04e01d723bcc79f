"""Where the pytest plugin leaves its lab for `check` to find."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thawline.fuzz.driver.lab import Lab

open_lab: "Callable[[], Lab] | None" = None
