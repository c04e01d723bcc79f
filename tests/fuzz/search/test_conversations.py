"""The stand-in model calls every tool that is bound to it, with arguments that fit."""

import json

import jsonschema
import pytest

from support.isolation import has_namespaces
from support.small_apps import contents, subjects
from thawline.fuzz.cli.commands import run
from thawline.strategies.examples import arguments_for

pytest.importorskip("langchain_anthropic")

ALONE = {"faults": "none", "runs": 6}
NUMBERED = """
    def numbered(number, **options):
        return tool(f"tool_{number}", description="Acts.", **options)(lambda: "done")
"""


def test_each_of_many_tools_is_raced_though_one_ends_the_turn(project):
    top = f"{NUMBERED}\n    tools = [numbered(n, return_direct=n == 1) for n in range(5)]"
    report = project.fuzz_agent(
        f"{top}\n    agent = create_agent(model, tools)", guard="advisory-lock", runs=12
    )
    assert (report.verdict, report.untested) == ("pass", ())


def test_a_tool_that_is_bound_only_after_another_is_found(project):
    top = f"""{NUMBERED}
    helper = create_agent(model, [numbered(1)])

    @tool
    def delegate() -> str:
        "Hands the work on."
        return helper.invoke({{"messages": ["Go."]}})["messages"][-1].content

    agent = create_agent(model, [delegate])
    """
    report = project.fuzz_agent(top, read_only=["delegate"], max_findings=1)
    assert subjects(report) == {"tool_1"}
    case = report.findings[0].case
    assert [one["name"] for one in json.loads(case.read_text())["conversation"]][-1] == "tool_1"
    assert run(["replay", str(case)]) == 1


def test_arguments_satisfy_pydantic(project):
    top = """
    class Line(BaseModel):
        sku: str = Field(pattern=r"^[A-Z]{3}-\\d{4}$")
        count: int = Field(ge=10, multiple_of=5)

    @tool
    def order(
        lines: Annotated[list[Line], Field(min_length=2)],
        day: datetime.date,
        id: uuid.UUID,
        pair: tuple[int, str],
        speed: Literal["slow"],
        share: Annotated[float, Field(gt=0, lt=1)],
    ) -> str:
        "Orders."
        return "done"

    agent = create_agent(model, [order])
    """
    project.fuzz_agent(top, **ALONE).assert_passed()


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 9},
        {"type": ["integer", "null"], "maximum": 0},
        {"type": "array", "items": {"type": "integer"}, "minItems": 3, "uniqueItems": True},
        {"oneOf": [{"const": 5}, {"type": "null"}]},
        {"$ref": "#/$defs/tree"},
    ],
)
def test_arguments_satisfy_the_schema(schema):
    tree = {
        "type": "object",
        "properties": {"below": {"type": "array", "items": {"$ref": "#/$defs/tree"}}},
        "required": ["below"],
    }
    whole = {"properties": {"value": schema}, "required": ["value"], "$defs": {"tree": tree}}
    jsonschema.validate(arguments_for(whole), whole)


def test_a_tool_that_raises_is_a_gap_and_hides_no_other(project):
    top = f"""{NUMBERED}
    @tool
    def look_up(customer: int) -> str:
        "Finds one."
        raise KeyError(customer)

    agent = create_agent(model, [look_up, numbered(1)])
    """
    report = project.fuzz_agent(top, **ALONE)
    assert report.verdict == "inconclusive" and len(report.untested) == 1
    assert "tool `look_up`: it raised KeyError" in report.reason
    project.fuzz_agent(top, skip=["look_up"], **ALONE).assert_passed()
    project.fuzz_agent(top, read_only=["look_up"], **ALONE).assert_passed()


def test_a_tool_that_the_replies_never_call_is_listed(project):
    top = f"{NUMBERED}\n    agent = create_agent(model, [numbered(1)])"
    report = project.fuzz_agent(top, replies=["Hello."], **ALONE)
    assert report.verdict == "pass" and "tool `tool_1`: no model called it" in report.untested


@pytest.mark.skipif(not has_namespaces(), reason="this system offers no private view")
def test_an_approved_deletion_is_a_duplicate_though_the_second_finds_nothing(project):
    project.write({"uploads/a.txt": "a"})
    before = contents(project.folder)
    top = """
    @tool
    def purge() -> str:
        "Deletes the uploads."
        shutil.rmtree("uploads")
        return "done"

    agent = create_agent(model, [purge], middleware=[HumanInTheLoopMiddleware({"purge": True})])
    """
    assert subjects(project.fuzz_agent(top, contract="at-most-once", runs=2)) == {"purge"}
    assert contents(project.folder) == before


def test_a_subagent_is_entered_by_the_name_that_a_description_lists(project):
    top = f"""{NUMBERED}
    helpers = {{"billing": create_agent(model, [numbered(1)])}}

    @tool(description="Hands the work on to one of:\\n- search: Finds.\\n- billing: Bills.")
    def delegate(to: str) -> str:
        return helpers[to].invoke({{"messages": ["Go."]}}) and "done" if to in helpers else "Who?"

    agent = create_agent(model, [delegate])
    """
    report = project.fuzz_agent(top, read_only=["delegate"], max_findings=1)
    assert subjects(report) == {"tool_1"}
    assert run(["replay", str(report.findings[0].case)]) == 1


def test_the_schema_of_a_structured_reply_is_no_tool_to_run(project):
    top = """
    from langchain.agents.structured_output import ToolStrategy

    class Reply(BaseModel):
        text: str

    agent = create_agent(model, [], response_format=ToolStrategy(Reply))
    """
    report = project.fuzz_agent(top, **ALONE)
    assert (report.verdict, report.untested) == ("pass", ())


def test_a_tool_that_only_returns_an_error_is_listed(project):
    top = """
    from langchain.tools import ToolRuntime
    from langchain_core.messages import ToolMessage

    @tool
    def find(name: str, runtime: ToolRuntime):
        "Finds."
        return ToolMessage("Not found.", status="error", tool_call_id=runtime.tool_call_id)

    agent = create_agent(model, [find])
    """
    report = project.fuzz_agent(top, **ALONE)
    assert report.verdict == "pass"
    assert "tool `find`: it only returned an error (Not found.)" in report.untested[0]
