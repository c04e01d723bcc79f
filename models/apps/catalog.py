"""The built-in apps by name. Importing this loads no LangGraph."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from thawline.models.apps import specs
from thawline.models.graph.interpreter import GraphModel
from thawline.models.graph.layout import inputs_of, lay_out
from thawline.models.graph.program_json import from_json
from thawline.models.reference import Reference
from thawline.models.values import Json


@dataclass(frozen=True)
class App:
    module: str
    """The dotted name of the module whose `build` makes the real graph."""
    summary: str
    inputs: tuple[Json, ...]
    """One for each turn."""
    reference: Reference
    answers: Callable[[Json], tuple[Json, ...]]
    """What a caller may answer to a payload. The first is the default, and leads to the end."""
    askings_max: int | None = None
    needs: str | None = None
    """A package that it imports, and that a plain install lacks."""


def _yes_or_no(payload: Json) -> tuple[Json, ...]:
    return ("yes", "no")


def _personal_details(payload: Json) -> tuple[Json, ...]:
    return {"name": ("Ada", "Grace"), "age": (36, 85), "city": ("London", "New York")}[payload]


def _valid_or_rejected_age(payload: Json) -> tuple[Json, ...]:
    return (36, -1)


def _mixed_decisions(payload: Json) -> tuple[Json, ...]:
    kinds = product(("approve", "reject"), repeat=len(payload["action_requests"]))
    return tuple({"decisions": [{"type": kind} for kind in each]} for each in kinds)


def _user_says(content: str) -> Json:
    return {"messages": [{"role": "human", "content": content}]}


_BLANK_FORM = {"title": "Sign up"}

APPS: dict[str, App] = {
    "approval": App(
        module="thawline.fuzz.apps.approval",
        summary="An agent's tool asks for approval, then deletes a record.",
        inputs=(_user_says("Delete record 42."),),
        reference=GraphModel(specs.approval()),
        answers=_yes_or_no,
    ),
    "form": App(
        module="thawline.fuzz.apps.form",
        summary="One node asks for name, age and city.",
        inputs=(_BLANK_FORM,),
        reference=GraphModel(specs.form()),
        answers=_personal_details,
    ),
    "parallel-approvals": App(
        module="thawline.fuzz.apps.parallel_approvals",
        summary="Two nodes ask for approval in one superstep.",
        inputs=({"decisions": []},),
        reference=GraphModel(specs.parallel_approvals()),
        answers=_yes_or_no,
    ),
    "form-conditional": App(
        module="thawline.fuzz.apps.form_conditional",
        summary="A question is skipped on a condition that changes between runs of the node.",
        inputs=(_BLANK_FORM,),
        reference=GraphModel(specs.form_conditional()),
        answers=_personal_details,
    ),
    "form-while-true": App(
        module="thawline.fuzz.apps.form_while_true",
        summary="A validation loop asks again, with an effect for each rejected answer.",
        inputs=(_BLANK_FORM,),
        reference=GraphModel(specs.form_while_true()),
        answers=_valid_or_rejected_age,
    ),
    "form-effect-between": App(
        module="thawline.fuzz.apps.form_effect_between",
        summary="An effect stands between two questions.",
        inputs=(_BLANK_FORM,),
        reference=GraphModel(specs.form_effect_between()),
        answers=_personal_details,
    ),
    "chat": App(
        module="thawline.fuzz.apps.chat",
        summary="A scripted model drafts a reply, then revises it.",
        inputs=(_user_says("Hello."), _user_says("Tell me more.")),
        reference=GraphModel(specs.chat()),
        answers=_yes_or_no,
    ),
    "agent": App(
        module="thawline.fuzz.apps.agent",
        summary="A reviewer approves or rejects each of an agent's two parallel refunds.",
        inputs=(_user_says("Refund orders A and B."),),
        reference=GraphModel(specs.agent()),
        answers=_mixed_decisions,
        needs="langchain",
    ),
}


def generated_app(program_json: Json) -> App:
    """The app for a program, which its module's `build` takes as a third argument.

    Raises ValueError if the program is malformed.
    """
    program = from_json(program_json)
    return App(
        module="thawline.fuzz.apps.generated",
        summary="A program drawn along with the schedule.",
        inputs=inputs_of(program),
        reference=GraphModel(lay_out(program)),
        answers=_yes_or_no,
    )
