"""Recipes, profiles and options as people save and type them, and the limits on their size."""

import json
import re
import subprocess

import pytest
import yaml
from support.lab import command

import slurmrun
from slurmrun import InputError, Job

SHELL = "framework: shell\ncommand: echo hi\n"
RECIPE = """\
name: Zoë 中文 😀
framework: torchrun
command: train.py --note "“a” – b"
resources:
  nodes: 2
  devices: 4
  time: 90
  memory: 512G
args:
  shift: -1
  bf16: true
setup:
  - |
    cd src
    source env.sh
"""
PROFILE = """\
workdir: /shared/工作
accelerator: ascend
node:
  devices: 8
  cpus: 192
resources:
  partition: train
host_setup:
  - module load cann
"""


@pytest.fixture
def render(tmp_path):
    def render(recipe, profile="{}", **options):
        for name, text in (("job.yaml", recipe), ("lab.yaml", profile)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        script = slurmrun.render(Job(tmp_path / "job.yaml", **options), tmp_path / "lab.yaml")
        return re.sub('"(time|memory)":"[^"]*"', "", script)  # The run's record keeps their spelling.

    return render


def replaced(**pairs):
    return lambda text: re.sub("|".join(pairs), lambda match: pairs[match[0]], text)


FORMS = {
    **{
        encoding: lambda text, encoding=encoding: text.replace("\n", "\r\n").encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    "two marks": lambda text: "\ufeff\ufeff" + text,
    "CR": lambda text: text.replace("\n", "\r"),
    "tab after the colon": lambda text: text.replace(": ", ":\t"),
    "from a web page": lambda text: re.sub(r"(?m)^ +(- )?|(?<=:) ", lambda m: m[0].replace(" ", "\u00a0"), text),
    "JSON": lambda text: json.dumps(yaml.safe_load(text)),
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t", ensure_ascii=False).encode("utf-16"),
    "capitals": replaced(torchrun="TorchRun", ascend="Ascend", resources="Resources", true="TRUE"),
    "synonyms": replaced(ascend="NPU", **{"90": "1h30m", "512G": "512GB"}),
    "words": replaced(**{"90": "1 hour 30 minutes", "512G": "0.5 TiB"}),
    "numbers in quotes": lambda text: re.sub(r"(nodes|devices|cpus): (\d+)", r'\1: "\2"', text),
    "numbers with a point": lambda text: re.sub(r"(nodes|devices|cpus): (\d+)", r"\1: \2.0", text),
    "full-width": replaced(ascend="ａｓｃｅｎｄ", **{"90": "１：３０：００", "192": "１９２", "-1": "−１"}),
    "zero-width": replaced(true="true\u200b", ascend="\u200bascend"),
    "merge keys": lambda text: text.replace("  devices: ", "  <<: [&a {cpus: !unset }, *a]\n  devices: "),
}


@pytest.mark.parametrize("form", FORMS)
def test_equivalent_spellings_of_a_recipe_give_the_same_script(render, form):
    recipe, profile = FORMS[form](RECIPE), FORMS[form](PROFILE)
    assert (recipe, profile) != (RECIPE, PROFILE)
    assert render(recipe, profile) == render(RECIPE, PROFILE)


def test_own_keys_and_earlier_bases_override_a_merge_key(render):
    text = SHELL + "tags: &a {A: a, B: a}\nenv:\n  <<: [*a, {B: b, C: b}]\n  A: own"
    assert dict(re.findall(r"\b([ABC])=(\w+)", render(text))) == {"A": "own", "B": "a", "C": "b"}


SLIPS = [
    ("env:\n\tA: 1", "indented with a tab"),
    ("env:\n\u3000A: 1", "wide space here (U+3000"),
    ("env:\n  A：1", "fullwidth colon"),
    ("env:\n  A: 1\n  B：2", "full-width colon"),
    ("env:\n  A: 1\n  B:2", "with a space after the colon"),
    ("env:\n  A: “1”", "typographic quotes"),
    ("env:\n  A: “a: b”", "typographic quotes"),
    ("env:\n  A: a\u00a0b", "non-breaking or wide space here (U+00A0"),
    ("env:\n  A: a\u2028b", "invisible line break"),
    ("env:\n  A\u200b: 1", "invisible character here (U+200B"),
    ("\ufeffenv: {}", "invisible character here (U+FEFF"),
    ("resources:\n  partition: 'a\u200b'", "invisible character here (U+200B"),
    ("sbatch:\n  –constraint: ib", "en dash"),
    ("sbatch:\n  exclude: [n1，n2]", "fullwidth comma"),
    ("sbatch: {exclude: n1,n2}", "quote a value that has a comma"),
    ("sbatch: {constraint:ib}", "with a space"),
    ("env: !unset {A: 1}", "nothing may follow it"),
    ("env:\n  A: caf\udce9", "not UTF-8"),
    ("SETUP:\n  - echo “a b”", "to the shell, “ is not a quote"),
    ("SETUP:\n  - pip install –upgrade x", "to the shell, – is not a dash"),
    ('SETUP:\n  - "module\u00a0load x"', "non-breaking"),
]


@pytest.mark.parametrize(("text", "message"), SLIPS, ids=[message for _, message in SLIPS])
def test_a_typo_in_a_recipe_or_profile_is_reported_with_its_line(render, text, message):
    line = 3 + text.count("\n")
    recipe = (SHELL + text.replace("SETUP", "setup")).encode(errors="surrogateescape")
    profile = ("gres: a\nhost: b\n" + text.replace("SETUP", "host_setup")).encode(errors="surrogateescape")
    for name, files in (("job", [recipe]), ("lab", [SHELL, profile])):
        with pytest.raises(InputError, match=rf"{name}\.yaml:{line}: .*{re.escape(message)}"):
            render(*files)


def test_unusual_characters_are_kept_where_they_are_intended(render, tmp_path):
    texts = {"description": "“a”\u00a0and “b”", "name": "训练，第一次\u3000（试）👩\u200d💻"}
    code = "echo 'a\u00a0“b”' Zoë’s — 好：“是” # –x\ncat <<END\n“c”\nEND"
    own = "".join(f"{key}: {text}\n" for key, text in texts.items())
    render(f'{own}framework: shell\ncommand: {json.dumps(code)}\nenv: {{A: "，"}}\nargs: {{b: 10², c: "１"}}')
    expected = texts | {"framework": "shell", "command": code, "env": {"A": "，"}, "args": {"b": "10²", "c": "１"}}
    assert slurmrun.resolve_recipe(Job(tmp_path / "job.yaml")) == expected


@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_comment_in_json_is_reported(render, line):
    lines = ["{", '\t"framework": "shell",', '\t"command": "true"', "}"]
    lines.insert(line - 1, "// ours")
    with pytest.raises(InputError, match=rf"job\.yaml:{line}: JSON has no comments"):
        render("\n".join(lines))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("args.lr=1e-6\r", "args.lr=1e-6"),
        ("args.lr = 1e-6", "args.lr=1e-6"),
        ("args.lr=\u00a0１e−6", "args.lr=1e-6"),
        ("Resources.Nodes='2'", "resources.nodes=2"),
        ("resources.memory=512 GB", "resources.memory=512G"),
        ("args.prompt={question}", "args.prompt='{question}'"),
    ],
)
def test_equivalent_spellings_of_an_option_give_the_same_script(render, typed, clean):
    assert render(SHELL, set=[typed]) == render(SHELL, set=[clean]) != render(SHELL)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("name=“a”", "typographic quotes"),
        ("args.sizes=[1，2]", "fullwidth comma"),
        ("args.map={a:1}", "with a space"),
        ("args.map={a: 1, a: 2}", "duplicate key"),
        ("args.l\u200br=1", "invisible character"),
        ("model=Qwen\u200b", "invisible character"),
        ("secrets=[\udcff]", "not allowed"),
    ],
)
def test_a_typo_in_an_option_is_reported(render, typed, message):
    with pytest.raises(InputError, match=f"^--set {typed.partition('=')[0]}: .*{message}"):
        render(SHELL, set=[typed])


def doubling(first, count):
    return f"{SHELL}args:\n  a0: &a0 {first}\n" + "".join(
        f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(count)
    )


def pairs(count, value="1"):
    return "{" + ", ".join(f"k{n}: {value}" for n in range(count)) + "}"


def capped(folder, *arguments):
    """With little memory and CPU time, so that a refusal after the work would be a crash instead."""
    limited = ["bash", "-c", 'ulimit -v 250000 -t 10; exec "$@"', "-", *command(*arguments)]
    return subprocess.run(limited, cwd=folder, capture_output=True, text=True, timeout=120)


TOO_MUCH = {
    "larger than the limit of 1 MiB": SHELL + "#" * 2**20,
    "deeper than the limit of 32 levels": SHELL + "args: " + "[" * 10**6,
    "job.yaml:1: nested deeper": '{"args": ' * 10**5,
    "job.yaml:35: nested deeper": SHELL + "args:\n" + "".join(f"{' ' * n}a:\n" for n in range(1, 1000)),
    "job.yaml:35: nested deeper than": doubling("x", 60).replace(", *a", ", a"),
    "limit of 100,000 values": doubling("[x]", 30),
    "with aliases expanded": doubling("x" * 900_000, 14),
    "limit of 500 characters": f"extends: qwen3-8b\nargs:\n  ? {'k' * 500_000}\n  : {pairs(20_000)}",
    "stages: 5,000 are over the limit of 100": f"{SHELL}stages: {pairs(5000, '{command: x, after: train}')}",
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_a_recipe_over_a_size_limit_is_refused_quickly(tmp_path, message):
    (tmp_path / "job.yaml").write_text(TOO_MUCH[message])
    done = capped(tmp_path, "render", "--recipe", "job.yaml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and message in done.stderr


def test_endless_files_long_extends_chains_and_huge_sweeps_are_refused(tmp_path):
    (tmp_path / "0.yaml").write_text(SHELL)
    for depth in range(1, 18):
        (tmp_path / f"{depth}.yaml").write_text(f"extends: {depth - 1}.yaml")
    assert capped(tmp_path, "render", "--recipe", "16.yaml").returncode == 0
    for message, arguments in {
        "limit of 16 files": ["render", "--recipe", "17.yaml"],
        "limit of 1 MiB": ["render", "--recipe", "/dev/zero"],
        "limit of 1,000": ["launch", "--recipe", "0.yaml", *(f"--sweep=args.k{n}=1,2,3" for n in range(100))],
    }.items():
        done = capped(tmp_path, *arguments)
        assert done.returncode == 2 and message in done.stderr
