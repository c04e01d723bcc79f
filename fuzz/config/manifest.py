"""`langgraph.json`, which lists the graphs of a project."""

from pathlib import Path

from thawline.fuzz.config.target import SCRIPT_SUFFIXES
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import read_json
from thawline.models.values import Json

MANIFEST = Path("langgraph.json")


def read_manifest(path: Path) -> Json:
    manifest = read_json(path)
    graphs = manifest.get("graphs") if isinstance(manifest, dict) else None
    if not isinstance(graphs, dict) or not graphs:
        raise UsageError(f'{path} lists no "graphs"')
    return manifest


def graphs_in(app: str) -> list[str]:
    """A TARGET for each graph that `app` stands for."""
    names = list(read_manifest(Path(app))["graphs"]) if app.endswith(".json") else []
    return [f"{app}:{name}" for name in names] if len(names) > 1 else [app]


def entry_of(app: str) -> tuple[str, Path | None]:
    """The graph's own FUNC, and the `langgraph.json` that lists it, if `app` names one."""
    file, _, name = (app, "", "") if app.endswith(".json") else app.rpartition(":")
    if not file.endswith(".json"):
        return app, None
    path = Path(file)
    graphs = read_manifest(path)["graphs"]
    if not name and len(graphs) == 1:
        (name,) = graphs
    if name not in graphs:
        raise UsageError(f"name one of the graphs, as {file}:GRAPH: {', '.join(graphs)}")
    entry = graphs[name].get("path") if isinstance(graphs[name], dict) else graphs[name]
    if not isinstance(entry, str):
        raise UsageError(f"{file} gives no path for the graph `{name}`")
    is_file = entry.partition(":")[0].endswith((".py", *SCRIPT_SUFFIXES))
    return str(path.parent / entry) if is_file else entry, path
