"""Wrong usage gets exit 2 and one line that names the cause."""

import json

import pytest

from support.runs import CORPUS
from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.cli.commands import run

SAMPLE = CORPUS / "chat-stale-writer.json"
TEXT = SAMPLE.read_text(encoding="utf-8")


@pytest.fixture
def complaint(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def complaint(*arguments):
        assert run([str(argument) for argument in arguments]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return complaint


def edited(**changes):
    return json.dumps(json.loads(TEXT) | changes)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fuzz aproval", "did you mean `approval`"),
        ("fuzz --guard clam", "did you mean `claim`"),
        ("fuzz --saver postgress", "did you mean `postgres`"),
        ("fuzz --contract at-most-one", "did you mean `at-most-once`"),
        ("fuzz --faults overlap,crsh", "did you mean `crash`"),
        ("fuzz --durability exti", "did you mean `exit`"),
        ("fuzz --faults none,crash", "cannot be combined"),
        ("fuzz --time nan", "--time"),
        ("fuzz --runs -1", "--runs"),
        ("fuzz --sed 1", "--sed"),
        ("fuzz --json .", "it is a folder"),
        ("fuz", "fuz"),
        ("replay missing.json", "cannot read missing.json"),
        ("replay .", "holds no case"),
    ],
)
def test_a_wrong_argument(complaint, arguments, cause):
    assert cause in complaint(*arguments.split())


def test_an_unusable_dsn_is_named_without_its_password(complaint, tmp_path):
    unreachable = complaint("fuzz", "--dsn", f"host='{tmp_path}' password=hunter2")
    malformed = complaint("fuzz", "--dsn", "hunter2")
    assert "cannot use --dsn" in unreachable
    assert "--dsn is neither" in malformed
    assert "hunter2" not in unreachable + malformed


BAD_CASES = {
    "is empty": "",
    "is not valid JSON": TEXT[: len(TEXT) // 2],
    "nested more than": "[" * 100_000 + "]" * 100_000,
    "is of format 3": edited(format=3, moves="of a new kind"),
    'no "format"': "[]",
    '"format" 1.0: write it as 2': edited(format=1.0),
    "appears twice": '{"format": 1, "format": 1}',
    'move 1 has no known "do"': edited(moves=[{"do": "frieze"}]),
    "moves.0.at": edited(moves=[{"do": "freeze"}]),
    "did you mean `chat`": edited(target={"app": "chats"}),
    "durabilty": edited(durabilty="sync"),
    'exactly when its verdict is "fail"': edited(verdict="pass"),
    "newest": edited(needs={"versions": {"langgraph": "newest"}}),
}


@pytest.mark.parametrize("command", ["replay", "show"])
@pytest.mark.parametrize("cause", BAD_CASES)
def test_a_bad_case(complaint, tmp_path, command, cause):
    (tmp_path / "case.json").write_text(BAD_CASES[cause], encoding="utf-8")
    line = complaint(command, "case.json")
    assert "case.json" in line
    assert cause in line


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_case_reads_the_same_however_an_editor_saved_it(tmp_path, encoding, newline):
    (tmp_path / "case.json").write_text(TEXT, encoding=encoding, newline=newline)
    assert read_case(tmp_path / "case.json") == read_case(SAMPLE)


def test_a_case_is_written_as_it_was_read(tmp_path):
    write_case(tmp_path / "case.json", read_case(SAMPLE))
    assert (tmp_path / "case.json").read_text(encoding="utf-8") == TEXT
