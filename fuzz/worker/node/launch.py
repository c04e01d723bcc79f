"""Turns a freshly forked worker into a Node process, with a sidecar beside it."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from typing import NoReturn

from thawline.fuzz.config.javascript import script_in
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import parse_json
from thawline.fuzz.postgres.server import NO_OWN_DATABASE
from thawline.fuzz.protocol.control import Load
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.confinement.entering import restrict
from thawline.fuzz.worker.confinement.writes import HARMLESS_DEVICES
from thawline.fuzz.worker.gates import http
from thawline.fuzz.worker.loading import chat_models
from thawline.fuzz.worker.loading.environment import Environment
from thawline.fuzz.worker.loading.graph_source import resolve
from thawline.fuzz.worker.loading.user_app import as_config, as_url
from thawline.fuzz.worker.node.sidecar import Sidecar
from thawline.models.values import Json

# Before it, Node has no `module.register`.
_NODE_MIN = (20, 6)
_GET_NODE = "install it, as with `nvm install --lts` or `brew install node`"
_CONFIG_KEYS = (
    "configurable",
    "recursionLimit",
    "maxConcurrency",
    "tags",
    "metadata",
    "runName",
    "timeout",
)
# The second is for the parser that Node has inside.
_NODE_FLAGS = ("--enable-source-maps", "--expose-internals")
# A cache of compiled files would count as the app's own writes.
_ENVIRONMENT = {"TSX_DISABLE_CACHE": "1", "DOTENV_CONFIG_QUIET": "true"}


def become_node(load: Load) -> NoReturn:
    if load.access.is_shared:
        raise UsageError(f"the saver of LangGraph.js names its schema, so {NO_OWN_DATABASE}")
    node, settings = _find_node(), _settings(load)
    chat_models.set_replies(load.target.replies)
    http.configure(load.target)
    if load.confinement and not load.confinement.view:
        writable = [*map(os.path.realpath, restrict(load.confinement)), *HARMLESS_DEVICES]
        programs = list(map(os.path.basename, load.target.allow_processes))
        settings["limits"] = {"writable": writable, "programs": programs}
    (driver, narration), (ours, theirs) = channel.descriptors(), socket.socketpair()
    if os.fork() == 0:
        os.close(driver)  # Or the driver could not tell when the worker has died.
        ours.close()
        Sidecar(settings, load.access).serve(theirs)
    shared = driver, ours.fileno(), narration
    for descriptor in shared:
        os.set_inheritable(descriptor, True)
    main = str(Path(__file__).resolve().with_name("main.mjs"))
    os.execve(
        node,
        [node, *_NODE_FLAGS, main, *map(str, shared)],
        _ENVIRONMENT | dict(os.environ),
    )


def _find_node() -> str:
    wanted = f"a LangGraph.js app needs Node {'.'.join(map(str, _NODE_MIN))} or later"
    if (node := shutil.which("node")) is None:
        raise UsageError(f"{wanted}, and there is no `node` on the PATH: {_GET_NODE}")
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", version))) < _NODE_MIN:
        raise UsageError(f"{wanted}, and {node} is {version or 'broken'}: {_GET_NODE}")
    return node


def _settings(load: Load) -> Json:
    """As `Settings` in `protocol.d.ts`. This also sets the app's environment."""
    target, url = load.target, as_url(load.access.dsn)
    spec, variables = resolve(target.app)
    with Environment(target, url).loading(variables):
        file, name = _script(spec)
    keys = [text.partition("=") for text in target.effect_keys]
    if not all(equals for _, equals, _ in keys):
        raise UsageError("--effect-key should name an effect and its argument, as EFFECT=ARG")
    return {
        "file": file,
        "name": name,
        "url": url,
        "tag": load.tag,
        "create_tables": load.create_tables,
        "substitutions": [
            *(_substitution(text, is_effect=False) for text in target.stubs),
            *(_substitution(text, is_effect=True) for text in target.effects),
        ],
        "key_arguments": {effect: argument for effect, _, argument in keys},
        "read_only": target.read_only,
        "has_replies": bool(target.replies),
        "config": as_config(target.config, _CONFIG_KEYS),
        "context": target.context,
        "limits": None,
    }


def _script(spec: str) -> tuple[str, str]:
    if (script := script_in(spec)) is None:
        raise UsageError(f"`{spec}` should be path/to/file.ts:name, or .js, .mjs or .cjs")
    if not Path(script[0]).is_file():
        raise UsageError(f"no such file: {script[0]}")
    return os.path.realpath(script[0]), script[1]


def _substitution(text: str, is_effect: bool) -> Json:
    spec, equals, result = text.partition("=")
    file, dotted = _script(spec)
    flag = "--effect" if is_effect else "--stub"
    given = {"result": parse_json(result, f"the result in {flag} {spec}")} if equals else {}
    return {"spec": spec, "file": file, "dotted": dotted, "is_effect": is_effect} | given
