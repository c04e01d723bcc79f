import json
from pathlib import Path

import pytest

from support.small_apps import ACT, approval
from thawline import Schedule, UsageError
from thawline.fuzz.cli.commands import run
from thawline.fuzz.config import secrets
from thawline.fuzz.config.target import Target
from thawline.fuzz.withholding import Secrets

RACE = Schedule().invoke().resume("A", "yes").freeze("effect").resume("B", "yes")


def test_none_reaches_the_terminal_a_case_or_a_report(project, monkeypatch, capsys):
    monkeypatch.setenv("DB_PASSWORD", "HUSH1")
    monkeypatch.setenv("BROKER", "amqp://app:HUSH2%40@broker.invalid")
    top = """
        from dotenv import dotenv_values
        TOLD = [os.environ[name] for name in ("DB_PASSWORD", "BROKER", "STRIPE", "GIVEN")]
        TOLD += dotenv_values("conf/prod.env").values()
        print("." * 190, TOLD[2], TOLD)
    """
    body = "act(*TOLD[:3]); act(*TOLD[3:]); return {'result': {TOLD[0]: state['topic']}}"
    project.write(
        {
            "app.py": approval(body, top, question="TOLD[2]"),
            "langgraph.json": json.dumps({"graphs": {"g": "./app.py:graph"}, "env": "vars"}),
            "vars": "\ufeffexport STRIPE='HUSH3-0000' # live\r\n",
            "conf/prod.env": "MAILER=HUSH4-0000",
        }
    )
    sent = {"topic": {"apiKey": "HUSH5", "to": "https://hooks.invalid/T0/HUSH6", "id": "A-17"}}
    reports = [f"--{kind}=report.{kind}" for kind in ("json", "html", "junit", "markdown")]
    command = ["fuzz", "langgraph.json", "--input", json.dumps(sent), "--answer", '"yes"']
    command += ["--effect", "app.py:act", "--env", "GIVEN=HUSH7-0000", "--max-findings", "1"]
    assert run([*command, *reports]) == 1
    files = [*Path().glob("report.*"), *Path(".thawline").glob("*.json")]
    written = [capsys.readouterr().out, *(file.read_text() for file in files)]
    assert len(written) == 6 and not any("HUSH" in text for text in written)
    assert "A-17" in written[-1]
    assert run(["replay", ".thawline"]) == 1
    assert "matched exactly" in capsys.readouterr().out


def test_none_reaches_an_error(project):
    project.write({".env": "TOKEN=HUSH-0000"})
    with pytest.raises(UsageError, match=r"ValueError: TOKEN=<withheld env\.TOKEN>"):
        project.fuzz("pass", "raise ValueError(Path('.env').read_text())")


def test_a_case_replays_though_its_input_holds_a_dummy_key(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    body, inputs = "assert state['topic'] == 'latest test'; act()", [{"topic": "latest test"}]
    options = {"inputs": inputs, "writable": ["out"], "schedule": RACE}
    case = project.fuzz(body, **options, **ACT).findings[0].case
    assert "latest <withheld" in case.read_text() and "writable" not in case.read_text()
    assert run(["replay", str(case)]) == 1


def test_a_password_that_is_one_of_our_words_spoils_no_case(project):
    env = {f"PASSWORD_{word}": word for word in ("postgres", "fail", "work", "overlap")}
    case = project.fuzz("act()", env=env, schedule=RACE, **ACT).findings[0].case
    assert run(["replay", str(case)]) == 1


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "abcd", "abcd"),
        ("clientSecret", "abcd", "abcd"),
        ("Authorization", "Bearer abcd", "abcd"),
        ("URL", "redis://:ab%2Fcd@host", "ab/cd"),
        ("URL", "https://ghp_0123@host/repo", "ghp_0123"),
        ("URL", "see https://host/file?sv=1&sig=abcd", "abcd"),
        ("URL", "https://host/api/webhooks/12/Ab3d9", "Ab3d9"),
        ("URL", "https://host/bot12:Ab3d9/send", "bot12:Ab3d9"),
        ("DATABASE", "host=db password='ab cd'", "ab cd"),
        ("SERVICE_JWT", "abcd", "abcd"),
        ("SENDGRIDKEY", "abcd", "abcd"),
        ("URL", "amqp://app:ab/c@d@host/queue", "ab/c@d"),
        ("BUS", "Endpoint=sb://host/;SharedAccessKey=abcd=", "abcd="),
        ("HEADERS", "a=1,x-api-key=abcd", "abcd"),
        ("SETTINGS", '{"api_key": "ab cd"}', "ab cd"),
        ("MYSQL", "app:abcd@tcp(host)/orders", "abcd"),
        ("URL", "http://host:8000/users/ada@example.com", None),
        ("author", "Ada Lovelace", None),
        ("passenger", "Ada Lovelace", None),
        ("idempotency_key", "order-17", None),
        ("PWD", "/home/ada", None),
        ("TOKENIZERS_PARALLELISM", "false", None),
        ("URL", "postgresql://postgres@host/orders?sslmode=require", None),
    ],
)
def test_what_counts_as_a_secret_in_the_environment_and_in_an_input(name, value, secret):
    in_input = secrets.in_target(Target("app", inputs=({name: value},)), None)
    for found in (secrets.in_environment({name: value}), in_input):
        assert secret in found if secret else not found


def test_a_stand_in_is_not_withheld_again():
    hidden = Secrets({"held": "env.A", 'two\n"lines"': "env.held"})
    once = hidden.withhold(json.dumps({"held": 'two\n"lines"'}))
    assert once == hidden.withhold(once) == '{"<withheld env.A>": "<withheld env.held>"}'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("conf.yaml", "pay:\n  api_key: HUSH-0000  # live\n  region: eu-west-1\n"),
        ("conf.toml", "[pay]\r\napi_key = 'HUSH-0000'\r\nregion = 'eu-west-1'\r\n"),
        ("conf.json", '{"pay":{"region":"eu-west-1","apiKey":"HUSH-0000","key":"name"}}'),
        ("conf.ini", "\ufeff[pay]\nurl = amqp://app:HUSH-0000@broker.invalid\nregion = eu-west-1"),
    ],
)
def test_a_settings_file_is_searched(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert list(secrets.in_settings_file(tmp_path / name, Target("app.py:graph"))) == ["HUSH-0000"]


def test_one_from_a_settings_file_that_the_app_opens_is_withheld(project):
    project.write({"conf.yaml": "api_key: HUSH-0000\n"})
    top = "KEY = Path('conf.yaml').read_text().split()[1]"
    report = project.fuzz("act(KEY)", top, schedule=RACE, **ACT)
    stories = "".join(one.story for one in report.findings)
    assert "<withheld conf.yaml:api_key>" in stories and "HUSH" not in stories
