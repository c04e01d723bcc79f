"""Sets a user's app's environment, and tells the driver of the secrets that it has."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from wrapt import register_post_import_hook

from thawline.fuzz.config import secrets
from thawline.fuzz.config.target import Target
from thawline.fuzz.protocol.control import SecretsFound
from thawline.fuzz.sandbox.addresses import REDIS_HOST
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.confinement import audit
from thawline.fuzz.worker.gates.http_contents import known_secrets

_ENV_FILE = re.compile(r"(^|/)\.env(\.[\w.-]+)?$|\.env$")
_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".conf")
_REDIS_URL = f"redis://{REDIS_HOST}:6379/0"
_SETTINGS_BYTES_MAX = 100_000
_TEMPLATES = (".example", ".sample", ".template")


class Environment:
    """The variables from `.env` files and `--env`."""

    def __init__(self, target: Target, url: str) -> None:
        self.context: Any = target.context
        self._target = target
        self._url = url
        self._files: set[Path] = set()

    @contextmanager
    def loading(self, listed: Path | dict[str, str]) -> Iterator[None]:
        """`listed` yields to the real environment, and that to `--env`."""
        if isinstance(listed, Path):
            self._read(listed)
            listed = secrets.read_env_file(listed)
        os.environ.update({name: text for name, text in listed.items() if name not in os.environ})
        for name, text in self._target.env.items():
            os.environ[name] = text.replace("{dsn}", self._url).replace("{redis}", _REDIS_URL)
        self._tell()
        if not self._target.allow:
            register_post_import_hook(_use_dummy_credentials, "google.auth")
            register_post_import_hook(_count_bytes_as_tokens, "tiktoken")
        self._read(Path(".env"))
        audit.listen(["open"], self._note_file)
        try:
            yield
        finally:
            self._tell()  # The app may have set more.

    def _tell(self) -> None:
        inherited = secrets.in_environment({"dsn": self._url, **os.environ})
        _found(inherited | secrets.in_target(self._target, self.context))

    def _note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        """An app may read such a file into its settings, and leave the environment alone."""
        name = "" if isinstance(arguments[0], int) else os.fsdecode(arguments[0])
        if _ENV_FILE.search(name) and not name.endswith(_TEMPLATES):
            self._read(Path(name))
        elif name.endswith(_SETTINGS) and "site-packages" not in name:
            self._read(Path(name), is_env_file=False)

    def _read(self, file: Path, is_env_file: bool = True) -> None:
        if file.absolute() not in self._files and os.path.isfile(file):
            self._files.add(file.absolute())
            with suppress(OSError):
                if is_env_file:
                    _found(secrets.in_env_file(file, self._target))
                elif file.stat().st_size <= _SETTINGS_BYTES_MAX:
                    _found(secrets.in_settings_file(file, self._target))


def _found(places: dict[str, str]) -> None:
    known_secrets.update(places)
    channel.send(SecretsFound(places))


def _use_dummy_credentials(google_auth: Any) -> None:
    """No request leaves the sandbox, so Google's clients need not hunt for the user's own."""

    def default(*args: Any, **kwargs: Any) -> tuple[Any, str]:
        return import_module("google.oauth2.credentials").Credentials("xxx"), "example"

    google_auth.default = default


def _count_bytes_as_tokens(tiktoken: Any) -> None:
    """It would download its vocabularies, which OpenAI's embeddings need before their request."""
    ranks = {bytes([byte]): byte for byte in range(256)}
    for name in set(tiktoken.model.MODEL_TO_ENCODING.values()):
        tiktoken.registry.ENCODINGS[name] = tiktoken.Encoding(
            name, pat_str=r"\s+|\S+", mergeable_ranks=ranks, special_tokens={}
        )
