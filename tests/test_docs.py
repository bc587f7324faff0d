import re
import shlex
from pathlib import Path

import pytest
import tfpoint_cli
import trimesh
import typer
from own_files import write_classes
from support import run_python, write_modelnet, write_parts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_A_SERVER = "serving.md"  # tests/serving/test_examples.py runs its examples.


def examples(page, language="python"):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    """The arguments of each `tfpoint` command, and of each script that stands for one."""
    text = examples(page, "sh").replace("\\\n", "")
    for script, rest in re.findall(r"(?m)(?:^|&& )(?:tfpoint|python (\S+\.py))( .*|$)", text):
        name = re.findall(r'main\("(.*)"\)', (ROOT / script).read_text()) if script else []
        yield [*name, *shlex.split(rest, comments=True)]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name != NEEDS_A_SERVER],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(examples(page), page, "exec"), {})


def test_every_command_parses():
    group = typer.main.get_command(tfpoint_cli.app)
    found = [arguments for page in PAGES for arguments in commands(page)]
    assert {name for name, *_ in found} == group.commands.keys() - {"build"}
    for name, *arguments in found:
        group.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("pages", ["README prediction", "training evaluation"])
def test_commands_run_in_order(pages, command, tmp_path, empty_cache):
    # A folder that is named like a benchmark stands in for its download.
    write_modelnet(tmp_path / "modelnet40", points=256)
    write_parts(tmp_path / "shapenetpart")
    write_classes(tmp_path / "my_objects")
    write_classes(tmp_path / "more_scans", count=1)
    trimesh.creation.box().export(tmp_path / "new_scan.ply")
    for name in pages.split():
        for arguments in commands(next(page for page in PAGES if page.stem == name)):
            if arguments[0].startswith("train"):
                small = "convs_per_stage=1" if "psnet" in arguments else "widths=[8]"
                shorter = ["--epochs", 1, "--num-points", 16, "--set", small]
                arguments += [] if "--resume" in arguments else shorter
            status, _, message = command(*arguments)
            assert status == 0, (arguments, message)


@pytest.mark.parametrize(
    "script", [*ROOT.glob("training/*.py"), *ROOT.glob("serving/*.py")], ids=lambda path: path.name
)
def test_a_script_shows_its_commands_help(script):
    result = run_python(script, "--help")
    assert (result.returncode, result.stdout.split()[:2]) == (0, ["Usage:", "tfpoint"])


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
