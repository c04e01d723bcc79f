"""What the `Command`s of tasks and tools ask for."""

from typing import Any

from langgraph.types import Command, Send

from thawline.fuzz.protocol.graph import ToParent
from thawline.fuzz.worker.calls import LiveCall, reports
from thawline.fuzz.worker.to_json import fingerprint, plain


def _targets(command: Command[Any]) -> list[Any]:
    return [command.goto] if isinstance(command.goto, str | Send) else list(command.goto or ())


def nodes_named(result: Any) -> tuple[str, ...]:
    """By the `goto` of what a node returned."""
    results = result if isinstance(result, list | tuple) else [result]
    targets = (one for each in results if isinstance(each, Command) for one in _targets(each))
    return tuple(map(_node, targets))


def report_to_parent(call: LiveCall, namespace: str, command: Command[Any], tool: str = "") -> None:
    update = plain(command.update) or {}
    parts = update if isinstance(update, dict) else {"its update": update}
    parts |= {f"goto {_node(one)}": getattr(one, "arg", None) for one in _targets(command)}
    marks = tuple((key, fingerprint(value)) for key, value in sorted(parts.items()))
    reports.append(ToParent(call.id, namespace, marks, tool))


def _node(target: Any) -> str:
    return str(plain(getattr(target, "node", target)))
