"""`langgraph.json`, which lists the graphs of a project."""

from pathlib import Path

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
