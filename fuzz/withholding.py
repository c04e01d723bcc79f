"""Takes secrets out of all that leaves a command: its events, its result and its errors."""

import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

from thawline.fuzz.errors import Inconclusive, InternalError, UsageError
from thawline.models.values import mask

Value = TypeVar("Value")

WITHHELD = "<withheld "
LENGTH_MIN = 4

_STAND_IN = re.compile(f"({WITHHELD}[^>]*>)")
# Fields that hold thawline's own words, or names from the app's code. A password may happen to
# equal one of those, and a case must still replay. Any other field is searched.
_NEVER_SECRET = frozenset(
    {
        *("verdict", "result", "contract", "faults", "durability", "needs", "versions", "kind"),
        *("anomaly", "subject", "do", "at", "task", "checkpoint", "worker", "mark", "state"),
        *(
            "fate",
            "stopped_by",
            "app",
            "guard",
            "saver",
            "handlers",
            "invariants",
            "context_from",
            "read_only",
        ),
        *("effect_keys", "allow", "writable", "allow_processes", "nodes", "questions", "unknowns"),
        *("fingerprints", "progress", "shrinking", "gate", "op", "levels", "required"),
        "previous_saver",
    }
)
_FUNCS = ("effects", "stubs")


class Secrets:
    """All that the workers have found so far."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self._stand_ins: dict[str, str] = {}
        self._originals: dict[str, str] = {}
        self.add(places)

    def add(self, places: Mapping[str, str]) -> None:
        for secret, place in places.items():
            if secret in self._stand_ins:
                continue
            # One place may hold several, such as a URL and the password in it.
            names = (place.replace(">", "") + f" {n}" * (n > 1) for n in itertools.count(1))
            stand_in = next(
                s for name in names if (s := f"{WITHHELD}{name}>") not in self._originals
            )
            self._originals[stand_in] = secret
            for spelling in _spellings(secret):
                self._stand_ins.setdefault(spelling, stand_in)
        self._stand_ins = dict(sorted(self._stand_ins.items(), key=lambda pair: -len(pair[0])))

    def withhold(self, value: Value) -> Value:
        """A copy of a string, a container or a dataclass, with each secret replaced."""
        return cast(Value, _rewritten(value, self._without)) if self._stand_ins else value

    def restore(self, value: Value) -> Value:
        """The reverse, for the secrets that this command has too."""
        return cast(Value, _rewritten(value, partial(_STAND_IN.sub, self._original)))

    def _original(self, stand_in: re.Match[str]) -> str:
        return self._originals.get(stand_in[0], stand_in[0])

    @contextmanager
    def out_of_errors(self) -> Iterator[None]:
        try:
            yield
        except (UsageError, InternalError, Inconclusive) as error:
            error.args = self.withhold(error.args)
            raise

    def _without(self, text: str) -> str:
        for secret, stand_in in self._stand_ins.items():
            if secret[:LENGTH_MIN] in text:
                parts = _STAND_IN.split(text)
                parts[::2] = [_replaced(part, secret, stand_in) for part in parts[::2]]
                text = "".join(parts)
        return text


def _spellings(secret: str) -> set[str]:
    """As it stands in JSON, in a `repr`, in a message on one line, and with its ids blanked."""
    spellings = {secret, repr(secret)[1:-1], " ".join(secret.split())}
    spellings |= {json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (False, True)}
    if len(re.sub("<id>|<time>", "", masked := mask(secret))) >= 2 * LENGTH_MIN:
        spellings.add(masked)
    return {one for one in spellings if len(one) >= LENGTH_MIN}


def _replaced(text: str, secret: str, stand_in: str) -> str:
    if secret.isalpha() and secret.islower():  # A dummy such as `test` is no part of `latest`.
        text = re.sub(rf"(?:(?<=\\[nt])|(?<![^\W_])){secret}(?![^\W_])", lambda _: stand_in, text)
    else:
        text = text.replace(secret, stand_in)
    # A long value is cut short in a story, perhaps in the middle of the secret.
    for length in range(len(secret) - 1, LENGTH_MIN - 1, -1) if "…" in text else ():
        text = text.replace(secret[:length] + "…", stand_in + "…")
    return text


def _rewritten(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple | set):
        items = [_rewritten(item, change) for item in value]
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, dict):
        return {_rewritten(key, change): _rewritten(item, change) for key, item in value.items()}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return value

    def in_result(spec: str) -> str:
        function, equals, result = spec.partition("=")
        return function + equals + change(result)

    names = {field.name for field in dataclasses.fields(value)} - _NEVER_SECRET
    changes = {
        name: _rewritten(getattr(value, name), in_result if name in _FUNCS else change)
        for name in names
    }
    return dataclasses.replace(value, **changes)
