"""Where the pytest plugin leaves its testbed for `check` to find."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thawline.fuzz.driver.testbed import Testbed

open_testbed: "Callable[[], Testbed] | None" = None
