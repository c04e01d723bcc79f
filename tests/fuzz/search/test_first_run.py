"""With no flags, what the user left out is inferred, and the model's choices are explored."""

import json
import tomllib
from pathlib import Path
from textwrap import dedent

import pytest

from support.commands import load
from support.small_apps import ACT, approval, subjects
from thawline import UsageError
from thawline.fuzz.search.oracle.answers import answers_for

BARE = {"inputs": (), "answers": (), "runs": 12}

GRAPH = """
import datetime, os, httpx
from dataclasses import dataclass
from typing import Literal, TypedDict
from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

def act(*what): raise AssertionError("a replaced function ran")
"""


def fuzz(project, source, **options):
    project.write({"app.py": GRAPH + dedent(source)})
    return project.check("app.py:graph", **BARE | options)


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (
            "ChatOpenAI(model='gpt-4o', api_key='k')",
            ["json_schema", "function_calling", "json_mode"],
        ),
        (
            "ChatAnthropic(model='claude-sonnet-4-5', api_key='k')",
            ["json_schema", "function_calling"],
        ),
        (
            "ChatGoogleGenerativeAI(model='gemini-2.5-flash', api_key='k')",
            ["json_schema", "function_calling"],
        ),
    ],
    ids=["openai", "anthropic", "gemini"],
)
def test_each_branch_of_a_structured_reply_is_reached(project, model, methods):
    source = f"""
        from langchain.agents import create_agent
        class Route(BaseModel):
            day: datetime.date
            cents: int = Field(ge=100)
            step: Literal["skip", "wait", "pay"]
        model = {model}
        def decide(state):
            routes = [model.with_structured_output(Route, method=m).invoke("hi") for m in {methods}]
            agent = create_agent(model, [], response_format=Route)
            routes.append(agent.invoke({{"messages": ["hi"]}})["structured_response"])
            if all(route.step == "pay" for route in routes):
                act()
        graph = StateGraph(MessagesState).add_node(decide).add_edge(START, "decide")
        """
    fuzz(project, source, faults="none", runs=4, **ACT).assert_passed()


ROUTER = """
    class Next(BaseModel):
        who: Literal["payer", "nobody"]
    model = ChatOpenAI(model="any", api_key="k").with_structured_output(Next)
    def route(state):
        return Command(goto="payer" if model.invoke("hi").who == "payer" else END)
    def payer(state):
        act()
    graph = StateGraph(MessagesState).add_node(route).add_node(payer)
    graph.add_edge(START, "route").add_edge("payer", "route")
    """


def test_a_reply_that_would_loop_for_ever_is_given_once(project):
    report = fuzz(project, ROUTER, contract="at-most-once", max_findings=1, **ACT)
    assert subjects(report) == {"act"}
    assert load(report.findings[0].case)["conversation"][0]["until"] == 1


def test_replies_can_address_a_schema(project):
    report = fuzz(project, ROUTER, replies={"Next": {"who": "nobody"}}, faults="none", **ACT)
    assert report.verdict == "inconclusive" and "`act`" in report.reason


def test_replies_can_address_a_node(project):
    source = """
        def first(state):
            assert ChatOpenAI(api_key="k").invoke("hi").content == "Done."
        def second(state):
            assert ChatOpenAI(api_key="k").invoke("hi").content == "mine"
        graph = StateGraph(MessagesState).add_sequence([first, second]).add_edge(START, "first")
        """
    fuzz(project, source, replies={"second": ["mine"]}, faults="none", runs=2).assert_passed()


def test_what_is_inferred_can_be_pasted(project, shared_command):
    project.write({"langgraph.json": '{"graphs": {"mail": "./app.py:graph"}}'})
    source = """
        class State(TypedDict):
            mail: dict
            sent: bool
        @dataclass
        class Context:
            user: str
            thread_id: str = ""
            tone: str = "warm"
        KEY = os.environ["MAIL_API_KEY"]
        def send(state, config):
            assert get_runtime().context.thread_id == config["configurable"]["thread_id"]
            assert "sent" not in state
            found = httpx.get("https://mail.example/people").json()["results"]
            if interrupt(f"Write to {state['mail']['to']}?")["approved"]:
                httpx.post("https://mail.example/send")
        graph = StateGraph(State, context_schema=Context).add_node(send).add_edge(START, "send")
        """
    project.write({"app.py": GRAPH + dedent(source)})
    code, printed = shared_command("fuzz --seed 1 --runs 10 --max-findings 1")
    assert code == 1 and "duplicate-effect: POST mail.example/send" in printed, printed
    table = dedent(printed.partition("pyproject.toml:\n")[2].partition("\nduplicate-effect")[0])
    assert tomllib.loads(table)["tool"]["thawline"] == {
        "input": [{"mail": {"to": "example"}}],
        "answer": [{"approved": True}, {"approved": False}],
        "http": ['GET mail.example/people={"results": []}'],
        "env": {"MAIL_API_KEY": "xxx"},
        "context": {"user": "example", "thread_id": "{thread_id}"},
    }
    assert shared_command("replay .thawline")[0] == 1
    Path("pyproject.toml").write_text(table)
    code, printed = shared_command("fuzz --seed 1 --runs 10 --max-findings 1")
    assert (code, "Inferred" in printed) == (1, False)


@pytest.mark.parametrize("test", ["== 'yes'", "", "== 'approve'"])
def test_a_plain_question_gets_the_yes_that_it_wants(project, test):
    project.write({"app.py": approval(f"if state['answer'] {test}: act()")})
    report = project.check("app.py:graph", max_findings=1, **BARE, **ACT)
    assert subjects(report) == {"act"}


def test_a_question_that_no_guess_answers_needs_an_answer(project):
    project.write({"app.py": approval("if state['answer'] == 'open sesame': act()")})
    with pytest.raises(UsageError, match="needs an --answer"):
        project.check("app.py:graph", **BARE, **ACT)


@pytest.mark.parametrize("wrap", ["[{}]", "{}"])
def test_each_reply_of_the_agent_inbox_is_given(wrap):
    allows = {f"allow_{kind}": True for kind in ("accept", "ignore", "respond", "edit")}
    request = {"action_request": {"action": "mail", "args": {"to": "Ada"}}, "config": allows}
    answers = answers_for(json.loads(wrap.replace("{}", json.dumps(request))), ())
    replies = [answer[0] if wrap == "[{}]" else answer for answer in answers]
    assert [reply["type"] for reply in replies] == ["accept", "ignore", "response", "edit"]
    assert replies[-1]["args"] == {"action": "mail", "args": {"to": "Ada-edited"}}


def test_an_effect_returns_what_its_annotation_says(project):
    top = """
        from pydantic import BaseModel
        def pay() -> "Receipt | None": raise AssertionError
        class Receipt(BaseModel):
            number: int
        """
    project.fuzz("pay().number + 1", top, effects=["app.py:pay"], faults="none").assert_passed()


def test_each_graph_of_a_project_is_fuzzed(project, shared_command):
    graphs = {"safe": "./safe.py:make", "racy": "./racy.py:make", "broken": "./racy.py:gone"}
    factory = "\nfrom langchain_core.runnables import RunnableConfig\n"
    project.write(
        {
            "langgraph.json": json.dumps({"graphs": graphs}),
            "safe.py": approval("pass") + factory + "def make(c: RunnableConfig): return graph",
            "racy.py": approval("import httpx; httpx.post('https://pay.example/')")
            + "def make(config, rt: 'ServerRuntime'): return rt.store and graph",
        }
    )
    code, printed = shared_command('fuzz --answer "yes" --seed 1 --runs 8 --json all.json')
    assert code == 1 and "broken: INCONCLUSIVE" in printed and "racy: FAIL" in printed
    assert "POST pay.example/" in {one["subject"] for one in load("all.json")["findings"]}
    assert load("all.json")["first_failure_seconds"] > 0


TOOLS = """
    import httpx
    from langgraph.types import Command
    from langchain_core.messages import ToolMessage
    from langchain.tools import ToolRuntime
    @tool
    def a_note(text: str):
        "Keep a note."
        return "kept"
    @tool
    def look_up(name: str):
        "Look something up."
        return httpx.get("https://wiki.example/").text
    @tool
    def hand_off(runtime: ToolRuntime):
        "Hand over."
        said = ToolMessage("over", tool_call_id=runtime.tool_call_id)
        return Command(goto="model", update={"messages": [said]})
    @tool
    def wire(cents: int):
        "Send money."
        return "sent"
    asking = HumanInTheLoopMiddleware({"wire": True})
    agent = create_agent(model, [a_note, look_up, hand_off, wire], middleware=[asking])
    """


def test_the_approved_action_comes_first(project):
    assert subjects(project.fuzz_agent(TOOLS, max_findings=1, runs=40)) == {"wire"}


def test_handoffs_and_tools_that_only_read_are_no_effects(project):
    report = project.fuzz_agent(TOOLS, contract="at-most-once", runs=40)
    assert subjects(report) == {"a_note", "wire"}


def test_one_race_is_told_once(shared_command):
    _, printed = shared_command("fuzz approval --seed 1 --runs 20 --json r.json")
    assert printed.count("  Expected ") == 1 and printed.count("  Also ") == 2
    assert len(load("r.json")["findings"]) == 3 == len(list(Path(".thawline").glob("*.json")))


def test_a_second_message_is_preferred_to_a_continue(project):
    source = """
        def reply(state):
            return {"messages": [ChatOpenAI(api_key="k").invoke(state["messages"])]}
        graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
        """
    report = fuzz(project, source, max_findings=1, runs=30)
    assert "Hello again" in report.findings[0].story
    assert "invoke(None)" not in report.findings[0].story


def test_the_store_takes_a_string_as_a_value(project):
    source = """
        def remember(state, *, store):
            store.put(("notes",), "style", "terse")
            assert store.get(("notes",), "style").value == "terse"
            assert [item.value for item in store.search(("notes",))] == ["terse"]
        graph = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember")
        """
    fuzz(project, source, faults="none", runs=2).assert_passed()


def test_a_misspelt_name_in_replies_is_a_gap(project):
    report = fuzz(project, ROUTER, replies={"Nxet": {"who": "nobody"}}, faults="none", **ACT)
    assert report.verdict == "inconclusive" and "reply `Nxet`" in report.reason
    assert report.inferred[0]["input"]


def test_a_tool_only_reads_if_its_name_and_its_doings_agree(project):
    report = project.fuzz_agent(
        """
        import httpx
        @tool
        def check_calendar(day: str):
            "Uses no door."
        @tool
        def web_search(query: str):
            "Posts a search."
            httpx.post("https://engine.example/search", json={"q": query})
        @tool
        def get_ticket(name: str):
            "Acts, whatever it is called."
            httpx.post("https://desk.example/tickets", json={"name": name})
        @tool
        def check_out(basket: str):
            "Uses no door, and does not say that it reads."
        agent = create_agent(model, [check_calendar, web_search, get_ticket, check_out])
        """,
        contract="at-most-once",
    )
    assert subjects(report) == {"get_ticket", "check_out"}
    assert any(note.endswith("check_calendar, web_search") for note in report.notes)


def test_a_guard_is_advised_only_if_the_case_holds_behind_it(project):
    racy = project.fuzz("act()", contract="at-most-once", max_findings=1, **ACT)
    assert load(racy.findings[0].case)["stopped_by"] == "advisory-lock"
    # No lock stops what an app does wrong with one caller.
    wrong = project.fuzz("act(); interrupt('Sure?')", faults="none", max_findings=1, **ACT)
    assert "advisory-lock" not in wrong.findings[0].story


def test_a_guard_that_does_not_go_with_the_saver_is_not_advised(project):
    options = {"saver": "memory", "faults": "crash", "contract": "at-most-once", "max_findings": 1}
    report = project.fuzz("act()", **options, **ACT)
    assert load(report.findings[0].case)["stopped_by"] != "once"


def test_a_plain_yes_does_not_hide_the_replies_of_an_inbox_question():
    request = {"action_request": {"action": "pay", "args": {}}, "config": {"allow_accept": True}}
    assert [{"type": "accept", "args": None}] in answers_for([request], ({"approved": True},))


def test_a_client_of_google_gets_credentials_and_its_requests_are_effects(project):
    source = """
        import google.auth, httplib2
        def archive(state):
            credentials, _ = google.auth.default()
            headers = {"authorization": f"Bearer {credentials.token}"}
            url = "https://mail.example/1/archive"
            response, body = httplib2.Http().request(url, "POST", "{}", headers)
            assert (response.status, body) == (200, b"{}")
        graph = StateGraph(MessagesState).add_node(archive).add_edge(START, "archive")
        """
    report = fuzz(project, source, contract="at-most-once", max_findings=1)
    assert subjects(report) == {"POST mail.example/1/archive"}


def test_a_node_that_no_route_leads_to_is_not_missed(project):
    source = """
        def route(state) -> Command[Literal["rare", "__end__"]]:
            return Command(goto=END)
        def rare(state): ...
        def dead(state): ...
        graph = StateGraph(MessagesState).add_node(route).add_node(rare).add_node(dead)
        graph.add_edge(START, "route")
        """
    assert fuzz(project, source, faults="none").untested == ("node `rare`: no run reached it",)


def test_a_key_that_the_app_wants_in_its_config_is_inferred(project):
    source = """
        def greet(state, config):
            return {"messages": [config["configurable"]["user_id"]]}
        graph = StateGraph(MessagesState).add_node(greet).add_edge(START, "greet")
        """
    report = fuzz(project, source, faults="none", runs=2)
    assert report.verdict == "pass" and "user_id" in report.inferred[0]["config"]["configurable"]


def test_embeddings_need_no_downloaded_vocabulary(project):
    source = """
        from langchain_openai import OpenAIEmbeddings
        def embed(state):
            assert OpenAIEmbeddings(api_key="k").embed_query("tea")
        graph = StateGraph(MessagesState).add_node(embed).add_edge(START, "embed")
        """
    fuzz(project, source, faults="none", runs=2).assert_passed()


def test_a_tool_that_gave_up_before_it_acted_is_a_gap(project):
    top = """
        import httpx
        @tool
        def cancel_order(number: int):
            "Cancel an order."
            if httpx.get("https://shop.example/order").json().get("status") != "open":
                return "It is not open."
            httpx.post("https://shop.example/cancel")
        agent = create_agent(model, [cancel_order])
        """
    options = {"contract": "at-most-once", "skip": ["at-most-once"], "runs": 4, "max_findings": 1}
    report = project.fuzz_agent(top, **options)
    assert report.verdict == "inconclusive" and "--read-only cancel_order" in report.reason
    is_open = ['GET shop.example/order={"status": "open"}']
    assert subjects(project.fuzz_agent(top, http=is_open, **options)) == {"cancel_order"}


def test_a_key_is_inferred_from_an_error_that_names_only_the_provider(project):
    source = """
        import os
        if "ANTHROPIC_API_KEY" not in os.environ:
            raise ValueError("Anthropic API key not found")
        graph = StateGraph(MessagesState).add_node("idle", lambda _: {}).add_edge(START, "idle")
        """
    assert list(fuzz(project, source, faults="none", runs=1).inferred[0]["env"]) == [
        "ANTHROPIC_API_KEY"
    ]


def test_the_opening_alone_runs_every_tool_that_only_reads(project):
    top = """
        tools = [tool(f"get_{name}", description="Reads.")(lambda: "it") for name in "abcde"]
        agent = create_agent(model, tools)
        """
    report = project.fuzz_agent(top, faults="none", runs=2)
    assert (report.verdict, report.untested) == ("pass", ())
