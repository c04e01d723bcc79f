"""How a LangGraph.js app is loaded, what is replaced in it, and what it may not touch."""

import json
import os
import re

import pytest

from support.node import link_packages, needs_node
from support.small_apps import subjects
from thawline import Schedule, UsageError

NAMES = "{ Annotation, interrupt, START, StateGraph }"
GRAPH = """
const graph = new StateGraph(Annotation.Root({ topic: Annotation(), result: Annotation() }))
  .addNode("ask", () => ({ result: interrupt("Go?") }))
  .addNode("work", async () => { %s; return {}; })
  .addEdge(START, "ask").addEdge("ask", "work");
"""
RACE = Schedule().invoke().resume("A", "yes").freeze("effect").resume("B", "yes")
REAL = 'throw new Error("a replaced function ran")'


def source(file, top, body):
    if file.endswith((".cjs", ".js")):
        first, last = f'const {NAMES} = require("@langchain/langgraph");', "exports.graph = graph;"
    else:
        first, last = f'import {NAMES} from "@langchain/langgraph";', "export { graph };"
    return "\n".join([first, top, GRAPH % body, last])


@pytest.fixture
def fuzz(project):
    """The folder has no package.json, so only `.mjs` and `.mts` are ES modules."""

    def fuzz(body, top="", file="app.mjs", without=(), **options):
        if not (project.folder / "node_modules").exists():
            link_packages(project.folder, without)
        project.write({file: source(file, top, body)})
        return project.check(f"{file}:graph", **{"answers": ["yes"]} | options)

    return fuzz


@needs_node
@pytest.mark.parametrize("file", ["app.mjs", "app.cjs", "app.mts", "app.ts"])
def test_each_way_to_define_an_effect_is_replaced_in_each_format(fuzz, file):
    top = f"""
        async function declared(id) {{ {REAL} }}
        const arrow = async ({{ id }}) => {{ {REAL} }};
        function plain(id, key) {{ {REAL} }}
        class Mailer {{ send = this.deliver.bind(this); async deliver(to) {{ {REAL} }} }}
        const mailer = new Mailer(), sdk = Object.create({{ refund() {{ {REAL} }} }});
        const text = "const arrow = 1";
        const client = {{ async pay(cents) {{ {REAL} }} }};
        const lookUp = () => {{ {REAL} }};
        const early = [declared, arrow, plain, client.pay];
        """
    body = """await early[0](1); await early[1]({ id: 2 }); early[2](lookUp().id, "k");
        await mailer.send("me"); await early[3](5);
        await sdk.refund({ id: 9 }); const arrow = null"""
    effects = [
        f"{file}:{name}"
        for name in ("declared", "arrow", "plain", "Mailer.deliver", "client.pay", "sdk.refund")
    ]
    report = fuzz(
        body, top, file, effects=effects, stubs=[f'{file}:lookUp={{"id": 3}}'], schedule=RACE
    )
    assert subjects(report) == {"declared", "arrow", "plain", "deliver", "pay", "refund"}
    for call in ("declared(id=1)", "arrow(id=2)", 'plain(id=3, key="k")', "pay(cents=5)"):
        assert call in report.findings[0].story


@needs_node
def test_an_effect_is_replaced_in_a_cycle_of_imports(project, fuzz):
    project.write({"mail.mjs": f'import "./held.mjs"; export async function send() {{ {REAL} }}'})
    project.write({"held.mjs": 'import { send } from "./mail.mjs"; export const held = send;'})
    top = 'import "./mail.mjs"; import { held } from "./held.mjs";'
    top += 'process.on("beforeExit", () => process.exit(1));'
    assert subjects(fuzz("await held()", top, effects=["mail.mjs:send"], schedule=RACE)) == {"send"}


@needs_node
def test_an_effect_that_is_not_async_is_raced_and_can_fail(fuzz):
    options = {"effects": ["app.mjs:act"], "top": f"function act() {{ {REAL} }}"}
    assert subjects(fuzz("act()", contract="at-most-once", runs=2, **options)) == {"act"}
    report = fuzz("act()", faults="effect-error", runs=4, **options)
    assert (report.verdict, report.untested) == ("pass", ())


@needs_node
@pytest.mark.parametrize(
    "top", ['import { rm as act } from "node:fs";', "let act = () => {}; act = () => {};"]
)
def test_an_effect_that_cannot_be_replaced_stops_the_run(fuzz, top):
    with pytest.raises(UsageError, match=r"app\.mjs:act cannot be replaced"):
        fuzz("act()", top, effects=["app.mjs:act"])


@needs_node
def test_a_manifest_gives_the_graph_and_its_variables(project):
    link_packages(project.folder)
    manifest = {"graphs": {"main": "./src/app.mjs:graph"}, "env": ".env"}
    body = 'if (process.env.ONE + process.env.TWO !== "12") throw new Error("no variables")'
    project.write(
        {
            "langgraph.json": json.dumps(manifest),
            ".env": "ONE=1",
            "src/app.mjs": source("app.mjs", "", body),
        }
    )
    project.check("langgraph.json", env={"TWO": "2"}, faults="none", runs=2).assert_passed()


@needs_node
@pytest.mark.parametrize(
    ("missing", "file"),
    [
        ("tsx", "app.ts"),
        ("@langchain/langgraph-checkpoint-postgres", "app.mjs"),
        ("@langchain/langgraph", "app.mjs"),
    ],
)
def test_a_missing_package_comes_with_its_command(fuzz, missing, file):
    with pytest.raises(UsageError, match=f"npm install (--save-dev )?{missing}$"):
        fuzz("", file=file, without=[missing])


def test_a_missing_node_comes_with_its_command(project, monkeypatch):
    project.write({"app.mjs": ""})
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(UsageError, match="no `node` on the PATH: install it, as with `nvm"):
        project.check("app.mjs:graph")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"guard": "once"}, "--guard"),
        ({"stream": True}, "--stream"),
        ({"faults": "crash,partition"}, "the fault `partition`"),
        ({"faults": "all,preempt"}, "the fault `preempt`"),
    ],
)
def test_what_the_worker_lacks_is_refused_by_name(project, options, name):
    with pytest.raises(UsageError, match=f"^{name} cannot be used with a LangGraph.js app"):
        project.check("app.ts:graph", **options)


@needs_node
def test_an_error_names_the_apps_line(fuzz):
    with pytest.raises(UsageError, match=r"TypeError: .*\(app\.mts, line 6\)"):
        fuzz("(null as any).id", file="app.mts")


@needs_node
@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ('(await import("node:net")).connect("/nowhere/socket")', "connect to /nowhere/socket"),
        (
            'await new (await import("pg")).default.Client({ host: "/nowhere" }).connect()',
            "connect to the Postgres at /nowhere",
        ),
    ],
)
def test_a_connection_is_refused_even_if_the_app_swallows_the_error(fuzz, body, refused):
    with pytest.raises(UsageError, match=f"tried to {refused}, which thawline refused"):
        fuzz(f"try {{ {body} }} catch {{}}")


@needs_node
@pytest.mark.parametrize("level", ["view", "landlock", "python"])
@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ('await (await import("node:fs/promises")).rm("data.txt")', "change .*data.txt"),
        ('(await import("node:child_process")).execSync("rm data.txt")', "start rm"),
    ],
)
def test_real_files_stay_as_they_are(project, fuzz, monkeypatch, level, body, refused):
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    project.write({"data.txt": "real"})
    try:
        fuzz(body, file="app.mts", faults="none", runs=2).assert_passed()
    except UsageError as error:  # Only a private view can contain it.
        assert re.search(f"tried to {refused}.*no private view", str(error))
    else:
        assert level == "view"
    assert (project.folder / "data.txt").read_text() == "real"
