import pytest

from thawline.models.gates import Gate

PUT = Gate("saver", "put", "checkpoints", True, step=2)


@pytest.mark.parametrize(
    ("gate", "label"),
    [
        (Gate("node", task="child/ask", step=1), "node child/ask (step 1)"),
        (
            Gate("effect", "pay", "pay", True, "tools", 2, occurrence=2),
            "effect pay in tools (step 2) #2",
        ),
        (Gate("model", task="agent", step=1), "model call in agent (step 1)"),
        (PUT, "put (step 2)"),
        (Gate("saver", "put_writes", task="tools", step=2), "put_writes of tools (step 2)"),
        (
            Gate("sql", "INSERT", "checkpoints", within=PUT),
            "sql INSERT checkpoints in put (step 2)",
        ),
        (Gate("reply"), "reply"),
    ],
)
def test_a_label_is_spelt_as_stored_cases_have_it(gate, label):
    assert gate.label == label
