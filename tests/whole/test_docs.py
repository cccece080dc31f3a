"""The manual is true: its commands parse, the guide runs, and nothing is left out of it."""

import re
import shlex
import signal
import subprocess

import pytest
import typer

from placesbuild.cli import app
from tests.support import REPOSITORY, cli, command_line, write_files

PAGES = {path: path.read_text() for path in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
GUIDE, LIBRARY = (PAGES[REPOSITORY / "docs" / name] for name in ("guide.md", "library.md"))
COMMANDS = typer.main.get_command(app).commands


def shown(text):
    lines = "".join(re.findall(r"```\w*\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("placesbuild ")]


def options(name):
    return {flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("--")}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    manual = "".join(PAGES.values())
    assert name in {words[0] for words in shown(manual)}
    assert {flag for flag in options(name) if not re.search(rf"{flag}(?![\w-])", manual)} == set()


def test_the_list_of_commands_cuts_no_summary_short():
    assert "...\n" not in cli("--help").stdout.partition("Commands:")[2]


def test_documented_commands_use_only_options_that_exist():
    for name, *words in shown("".join(PAGES.values())):
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) <= options(name), (name, words)


def test_links_between_pages_lead_somewhere():
    for path, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / (file or path.name)).resolve()
            assert target.exists(), (path, file)
            if heading:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert heading in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}, (
                    path,
                    heading,
                )


def test_the_guide_and_the_librarys_example_run(data, tmp_path, monkeypatch, capsys):
    for room in ("bathroom", "bedroom", "kitchen"):
        own, published = data.glob(f"house-rooms/{room.title()}/*"), data.glob(f"houses/images/*{room}*")
        write_files(tmp_path / "photos" / room, {path.name: path.read_bytes() for path in sorted(own)[:10]})
        write_files(tmp_path / "houses" / room, {path.name: path.read_bytes() for path in sorted(published)[:6]})
    monkeypatch.chdir(tmp_path)
    for words in shown(GUIDE):
        if words[0] == "review":
            with subprocess.Popen(command_line(*words), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
                assert any(b"http://127.0.0.1:" in line for line in server.stdout)
                server.send_signal(signal.SIGINT)
        elif words[0] != "crawl" or "--dry-run" in words:
            assert not app(words, standalone_mode=False), words
    assert len(list(tmp_path.glob("*/report.html"))) == 5
    exec(re.search(r"```python\n(.*?)```", LIBRARY, re.S)[1], {})
    assert re.search(r"%, from .* to .*%", capsys.readouterr().out)
