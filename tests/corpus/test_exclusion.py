"""`exclude`, and .gitignore files against Git itself."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import fsspec
import pytest

import tokenloom as tl

FILES = ["a.py", "b.min.js", "doc/a.md", "lib/b.py", "lib/vendor/c.py", "vendor/d/e.py"]
NAMES = ["a", "b", "ab", "a.c", "b.log", "c 1", "#d", "!e", "[f]", "7"]
GLOBS = ["a", "b", "*", "**", "***", "a*", "*.log", "?", "[ab]", "[!a]*", "[[:digit:]]", "[z-a]"]
GLOBS += [r"c\ 1", r"\#d", "#d", r"\!e", r"\[f]", "**.log", "a[!a]*", "a.c"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(root, names):
    """Each file holds its name."""
    for name in names:
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(name)


def uploaded(folder):
    url = f"memory://{Path(folder).resolve()}"
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        fsspec.filesystem("memory").pipe(f"{url}/{path.relative_to(folder)}", path.read_bytes())
    return url


@pytest.mark.parametrize(
    ("exclude", "gone"),
    [
        ("*.min.js", "b.min.js"),
        (["vendor"], "lib/vendor/c.py vendor/d/e.py"),
        (["vendor/**"], "lib/vendor/c.py vendor/d/e.py"),
        (["**/vendor/*.py"], "lib/vendor/c.py"),
        (["/vendor", "./doc"], "vendor/d/e.py doc/a.md"),
        (["a.py/", "repo"], ""),
        (["*.py", "!lib/*.py"], "a.py lib/vendor/c.py vendor/d/e.py"),
        (["lib/**", "!lib/b.py"], "lib/vendor/c.py"),
    ],
)
def test_patterns_mean_the_same_for_every_source(exclude, gone):
    write("repo", FILES)
    url = uploaded("repo")
    archives = [shutil.make_archive("packed", kind, "repo") for kind in ("zip", "tar")]
    for source in (
        "repo",
        Path("repo").resolve(),
        "repo/**",
        "repo/*",
        url,
        f"{url}/**",
        *archives,
    ):
        corpus = tl.Corpus(source, exclude=exclude)
        assert sorted(corpus) == [name for name in FILES if name not in gone.split()], source
        assert bool(corpus.skipped) == bool(gone)


def test_a_pattern_may_be_a_path_and_applies_to_what_a_shell_names(monkeypatch):
    write("repo", FILES)
    for pattern in ("repo/lib", "./repo/lib/", Path("repo/lib").resolve(), "repo/lib/**"):
        for source in ("repo", [f"repo/{name}" for name in FILES]):
            assert list(tl.Corpus(source, exclude=pattern)) == FILES[:3] + FILES[5:]
    archive = shutil.make_archive("packed", "tar", "repo")
    assert "lib/b.py" not in list(tl.Corpus(archive, exclude="packed.tar/lib"))
    named = ["repo/a.py", "repo/b.min.js", "repo/vendor"]
    assert list(tl.Corpus(named, exclude=["vendor", "*.js"])) == ["a.py"]
    # As in a recipe that lies in another folder.
    monkeypatch.chdir("repo/doc")
    assert list(tl.Corpus("..", exclude="repo/lib")) == FILES[:3] + FILES[5:]


@pytest.mark.parametrize("source", ["repo", "repo/**/*.py"])
def test_an_excluded_folder_is_not_opened(monkeypatch, source):
    write("repo", FILES)
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(str(path)) or scandir(path))
    corpus = tl.Corpus(source, exclude=["vendor/**"])
    assert "lib/b.py" in list(corpus) and opened and "vendor" not in "".join(opened)
    assert [skip.source for skip in corpus.skipped] == ["repo/lib/vendor", "repo/vendor"]


@pytest.mark.parametrize("exclude", ["", ["a["], [None], 3, "a\nb", "!", "a\\"])
def test_what_is_no_pattern_is_refused(exclude):
    with pytest.raises(tl.TokenloomError, match="no pattern"):
        tl.Corpus(".", exclude=exclude)


def test_the_options_are_recorded_only_where_given_and_without_a_private_path(tmp_path):
    write("repo", FILES)
    assert not {"exclude", "gitignore"} & tl.Corpus("repo", exclude=[]).recorded_options().keys()
    corpus = tl.Corpus("repo", exclude=["/doc", tmp_path / "repo/lib"], gitignore=True)
    recorded = json.loads(json.dumps(corpus.recorded_options()))
    assert (recorded["exclude"], recorded["gitignore"]) == (["/doc", "repo/lib"], True)


def git(*arguments):
    command = ["git", "-C", "repo", "-c", f"core.excludesFile={os.devnull}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def generated(rng, folder="", depth=0):
    def line():
        pattern = "/".join(rng.choices(GLOBS, k=rng.choice([1, 1, 1, 2, 3])))
        marks = (rng.choice([mark, "", "", ""]) for mark in ("!", "/", "/", " "))
        return "{}{}{pattern}{}{}".format(*marks, pattern=pattern)

    for name in rng.sample(NAMES, 5):
        if depth < 3 and rng.random() < 0.35:
            generated(rng, f"{folder}{name}/", depth + 1)
        else:
            write("repo", [folder + name])
    if rng.random() < 0.6:
        lines = rng.choice(["\n", "\r\n"]).join(line() for _ in range(rng.randint(1, 4)))
        Path("repo", folder, ".gitignore").write_text(rng.choice(["", "\ufeff"]) + lines)


@pytest.mark.parametrize("seed", range(8))
def test_gitignore_leaves_what_git_lists(seed):
    generated(rng := random.Random(seed))
    archives = [shutil.make_archive("packed", kind, "repo") for kind in ("zip", "tar")]
    url = uploaded("repo")
    inner = rng.choice(sorted(Path("repo").rglob("[!.]*")))
    git("init", "--template=")
    listed = git("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    kept = sorted(name for name in listed if not name.endswith(".gitignore"))
    for source in ("repo", "repo/**", url, *archives):
        assert sorted(tl.Corpus(source, gitignore=True)) == kept, source
    below = [name for name in kept if Path("repo", name).is_relative_to(inner)]
    assert sorted(tl.Corpus(inner, gitignore=True)) == below


def test_rules_stop_at_the_edge_of_a_repository():
    write("outer", ["a.log", "plain/b.log", "inner/c.log", "inner/.git"])
    Path("outer/.gitignore").write_text("*.log\n")
    assert list(tl.Corpus("outer/plain", gitignore=True)) == ["plain/b.log"]
    Path("outer/.git").mkdir()
    assert list(tl.Corpus("outer/plain", gitignore=True)) == []
    assert list(tl.Corpus("outer", gitignore=True)) == ["inner/c.log"]
    assert len(list(tl.Corpus("outer"))) == 3
