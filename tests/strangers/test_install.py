"""lampi as it arrives: from a wheel and from a git URL, in new environments outside the checkout."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.strangers import support

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]
PACKAGES = ["lampi", "runtime", "proofs", "cek", "calculus"]
VERSIONS = ["3.11", "3.13"]


def call(*command, status=0, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=600, **settings)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


def interpreter(version, folder):
    """One that is on this machine, or else conda-forge's."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob(f"versions/{version}.*/bin/python")
    for found in filter(None, [sys.executable, shutil.which(f"python{version}"), *pyenv]):
        if subprocess.run([found, "-V"], capture_output=True, text=True).stdout.startswith(f"Python {version}."):
            return found
    assert shutil.which("micromamba"), f"install Python {version}, or micromamba to fetch it"
    call("micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", f"python={version}")
    return folder / "bin/python"


def install(environment, *arguments, **settings):
    pip = sys.executable, "-m", "pip", "--python", environment / "bin/python"
    call(*pip, "install", "-q", "--no-compile", *arguments, **settings)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with the checkout as it stands, under the checkout's own rules for what git ignores."""
    clone = tmp_path_factory.mktemp("clone")
    for name in [*PACKAGES, "examples"]:
        shutil.copytree(ROOT / name, clone / name)
    for file in [*ROOT.glob("LICENSE*"), *[ROOT / name for name in ("pyproject.toml", "README.md", ".gitignore")]]:
        shutil.copy(file, clone)
    git = "git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for command in ("init", "add .", "commit -m All"):
        call(*git, *command.split())
    return clone


@pytest.fixture(scope="module")
def environments(clone, tmp_path_factory):
    """By version, each with the wheel and no extra."""
    folder = tmp_path_factory.mktemp("installed")
    call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, clone)

    def make(version):
        call(interpreter(version, folder / f"python{version}"), "-m", "venv", "--without-pip", folder / version)
        install(folder / version, *folder.glob("*.whl"))
        return folder / version

    with ThreadPoolExecutor() as pool:
        return dict(zip(VERSIONS, pool.map(make, VERSIONS), strict=True))


def does_its_job(environment, server, write):
    lampi, examples = environment / "bin/lampi", ROOT / "examples"
    [site] = environment.glob("lib/*/site-packages")
    for package in PACKAGES:
        assert (site / package / "py.typed").exists()
        for file in (ROOT / package).rglob("*.*"):
            is_lean = file.is_relative_to(ROOT / "proofs/lean")
            assert "__pycache__" in file.parts or (site / file.relative_to(ROOT)).exists() != is_lean
    assert str(site) in call(environment / "bin/python", "-c", "import lampi; print(lampi.__file__)")
    assert "confluent  yes" in call(lampi, "check", examples / "teams/group_chat.yml")
    assert "deadlock" in call(lampi, "verify", examples / "faulty/deadlock.lampi", status=1)
    write("runtime.py", "def shout(text): return text.upper()")
    write("p.lampi", 'tool shout : Text -> Text { python: "runtime:shout" }\nlet main = Lam("a", "A.") >> shout')
    assert "ECHO(TIDES)" in call(lampi, "run", "p.lampi", "tides")
    assert server.requests[-1].text == "tides"
    call(lampi, "trace", "--html", "page.html")
    assert "ECHO(TIDES)" in Path("page.html").read_text(encoding="utf-8")
    Path("runtime.py").unlink()


@pytest.mark.parametrize("version", VERSIONS)
def test_from_the_wheel_and_then_from_a_git_url(environments, clone, serve, write, version):
    server = serve()
    does_its_job(environments[version], server, write)
    install(environments[version], "--force-reinstall", "--no-deps", f"git+{clone.as_uri()}")
    [origin] = environments[version].glob("lib/*/site-packages/lampi-*/direct_url.json")
    assert "vcs_info" in origin.read_text()
    does_its_job(environments[version], server, write)


def test_large_programs_on_each_python(environments):
    def through(environment, names):
        done = support.python(Path(__file__).with_name("large.py"), *names, interpreter=environment / "bin/python")
        assert done.stdout.split() == names, done.stderr[-2000:]

    with ThreadPoolExecutor() as pool:
        list(pool.map(through, environments.values(), [["items"], ["stages", "lets", "items"]]))


def test_a_missing_extra_says_how_to_install_it_and_that_works(environments, clone, serve, write):
    address = serve().url.removeprefix("http://")
    environment = environments[VERSIONS[0]]
    write("ask.lampi", 'Lam("a", "A.") "tides"')
    write("tool.lampi", 'tool t : () -> Text { mcp: ["true"] }\nlet main = t ()')
    needs = {"openai": "run ask.lampi --model openai:local", "mcp": "run tool.lampi"}
    needs["temporal"] = f"run ask.lampi --temporal {address}"
    for extra, command in needs.items():
        said = call(environment / "bin/lampi", *command.split(), status=2)
        assert f'`pip install ".[{extra}]"` in your clone' in said
    install(environment, ".[openai]", cwd=clone)
    assert "echo(tides)" in call(environment / "bin/lampi", *needs["openai"].split())
