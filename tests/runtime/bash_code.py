"""Finds mistakes in a rendered script that would otherwise show only when a rare path runs under `set -u`.

It reads only the forms of bash that the templates use.
"""

import functools
import re

FUNCTION = r"[a-z_]+::[a-z_-]+"
SET_BY_BASH = {
    *("BASHPID", "BASH_REMATCH", "BASH_SOURCE", "BASH_VERSINFO", "EUID", "PATH", "PIPESTATUS", "PWD", "RANDOM"),
    *("SECONDS", "SHELLOPTS", "UID", "_"),
}
# In bash 4.2, expanding an empty array is an error under `set -u`. These arrays have items wherever they are expanded.
NEVER_EMPTY = {
    *("sr_role", "sr_stages", "sr_from_train", "sr_setup_lines", "sr_terminal_values", "sr_ray_flags"),
    *("sr_node_names", "sr_node_addresses", "sr_node_interfaces", "pids", "options", "sr_next"),
}
# Keys of state/attempt-N/step, which only the client reads, and the starts of computed names.
NOT_VARIABLES = {"sr_job", "sr_names", "sr_addresses", "sr_shared_", "sr_have_"}

_TOKEN = re.compile(r"""\\.|\$'(?:[^'\\]|\\.)*'|\$\(|[()"']|(?<!\S)#[^\n]*|[^\\$()"'#]+|.""", re.DOTALL)
_TOKEN_IN_QUOTES = re.compile(r"""\\.|\$\(|"|[^\\$"]+|.""", re.DOTALL)


def without_data(script):
    """The script without its here-documents and the run's record."""
    script = re.sub(r"(?s)<<'(END\w*)'([^\n]*)\n.*?\n\1\n", r"\2\n", script)
    return re.sub(r"(?m)^    printf '\{\"format\".*", ":", script)


def without_comments(script):
    return re.sub(r"(?m)^\s*#.*$| # .*$", "", without_data(script))


def functions(script):
    """The text of each function, as pairs with its name."""
    pattern = rf"(?m)^({FUNCTION})\(\) (\{{ .*|[(].+|[{{(]\n(?:.*\n)*?[}})].*)$"
    return re.findall(pattern, without_data(script))


def declarations(script):
    """The global variables, as pairs of name and comment."""
    runtime = without_data(script[script.index("\n# ==== ") :])
    return re.findall(r"(?m)^(?:declare -A )?(\w+)=.*?(?: # (.*))?$", runtime)


@functools.cache
def _scan(text):
    """The text that bash expands, and the commands with each quoted or substituted part reduced to a placeholder."""
    expanded, commands, stack, at = [], [], [("", [])], 0
    while at < len(text):
        context, words = stack[-1]
        token = (_TOKEN_IN_QUOTES if context == '"' else _TOKEN).match(text, at)[0]
        at += len(token)
        if token == "'" and context != '"':
            at, token = text.index("'", at) + 1, "''"
        elif token.startswith(("$'", "\\")):
            token = " " if token == "\\\n" else "''"
        elif token.startswith("#") and len(token) > 1 and context != '"':
            continue
        expanded.append(token)
        if (context, token) in (('"', '"'), ("$(", ")"), ("(", ")")):
            inner = "".join(stack.pop()[1])
            commands += [inner] * (context != '"')
            stack[-1][1].append("@" if "@" in inner else "_")
        elif token in ('"', "$(", "("):
            stack.append((token, []))
        else:
            words.append(token)
    assert len(stack) == 1, text
    return "".join(expanded), "\n".join([*commands, "".join(stack[0][1])])


def _locals(commands):
    """Each local variable, and whether its declaration gives it a value."""
    found = {}
    for words in re.findall(r"(?m)^ *local ([^\n;]*)", re.sub(r"\$\{[^}]*\}", "_", commands)):
        found |= {name: bool(sign) for name, sign in re.findall(r"(?<!\S)([A-Za-z_]\w*)(=?)\S*", words)}
    return found


def _arithmetic(code):
    """The names in arithmetic expressions."""
    for start in re.finditer(r"(?<!\^)\(\(", code):
        depth, end = 2, start.end()
        while depth:
            depth += {"(": 1, ")": -1}.get(code[end], 0)
            end += 1
        expression = re.sub(r"\$\((?!\()(?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|\$\w+", "0", code[start.end() : end])
        yield from re.findall(r"(?<![\w#])[A-Za-z_]\w*", expression)


@functools.cache
def _needs(text):
    """The variables that a function needs from outside, those that it sets, and its mistakes."""
    code, commands = _scan(text)
    own, needed, mistakes = _locals(commands), set(), []
    guarded = re.sub(r'\$\{(\w+)\[@\]\+"\$\{\1\[@\][^}]*\}"\}', r"${\1-}", code)
    filled = set(re.findall(r"\blocal .*?(\w+)=\([^)]", code)) | set(re.findall(r"(\w+)=\([^)]", code)) & set(own)
    for sign, name, index, rest in re.findall(
        r"\$\{([#!]?)([A-Za-z_]\w*)(\[(?:[^][]|\[.*?\])*\])?(?=(.{0,2}))", guarded
    ):
        has_default = bool(re.match(r":?[-+=]", rest))
        if sign == "!" and rest.startswith("@"):
            continue
        if name.islower() or not has_default:
            needed.add(name)
        if has_default or name in SET_BY_BASH or sign == "#":
            continue
        if index in ("[@]", "[*]"):
            if not sign and name not in NEVER_EMPTY | filled:
                mistakes.append(f"{name} may be an empty array")
        elif index or sign:
            mistakes.append(f"{sign}{name}{index} has no default")
    needed |= {*re.findall(r"\$([A-Za-z_]\w*)", code), *_arithmetic(code), *re.findall(r"\bsr_\w+", code)}
    for words in re.findall(r"\b(?:for|printf -v|mapfile -t) (\w+)|\bread(?: -\w+| '')+((?: [a-z_]\w*)+)", commands):
        needed |= set(" ".join(words).split())
    body = re.sub(r"(?m)^\s*local .*$", "", code)
    for name in (name for name, has_value in own.items() if not has_value):
        first = re.search(rf"(?m)^.*(?<![\w.-]){name}\b.*$", body)
        # Its first use must be an assignment that always runs, a loop, or a `read` that cannot be skipped.
        is_read = rf"(\b(while|until) |^    )[^;]*\bread [^;<]*\b{name}\b[^<]*(< <.*|; do.*)$"
        is_set = rf"^    (\w+=\S+ )*{name}=|\bfor \(*{name}\b|{is_read}"
        if first and not re.search(is_set, first[0]):
            mistakes.append(f"the local {name} may have no value")
    return needed - set(own), set(re.findall(r"\b([A-Z][A-Z_]+)=", code)), mistakes


def variable_mistakes(script):
    names = [name for name, _ in declarations(script)]
    found = {name: _needs(text) for name, text in functions(script)}
    known = {*names, *SET_BY_BASH, *NOT_VARIABLES, "sr_"}.union(*(exported for _, exported, _ in found.values()))
    return [
        *(f"{name} is declared twice" for name in set(names) if names.count(name) > 1),
        *(f"{name} has no comment" for name, comment in declarations(script) if not comment),
        *(f"{function}: {name} is not declared" for function, each in found.items() for name in each[0] - known),
        *(f"{function}: {mistake}" for function, each in found.items() for mistake in each[2]),
    ]


@functools.cache
def _required_arguments(text):
    code = re.split(r"\bset --", _scan(text)[0])[0]
    return max(
        map(int, re.findall(r"\$\{?([1-9])(?!:?[-+])", re.sub(r"(?s)\bwhile \(\(\$#\)\).*", "", code))), default=0
    )


@functools.cache
def _calls(text):
    """The functions that it calls directly, each with the number of its arguments if that is fixed."""
    start = r"(?:^|[;&|{!]|\b(?:then|else|do|if|elif|until|while)) *"
    commands = re.sub(r" \d(?=[<>])", "", re.sub(r"\$\{[^}]*\}", "_", _scan(text)[1]))
    calls = re.findall(rf"(?m){start}({FUNCTION})([^\n;&|<>]*)", commands)
    return [(name, len(words.split())) for name, words in calls if "@" not in words]


def call_mistakes(script):
    pairs = functions(script)
    texts, names = dict(pairs), [name for name, _ in pairs]
    return [
        *(f"{name} is defined twice" for name in texts if names.count(name) > 1),
        *(f"{name} is not defined" for name in mentioned_functions(script) - set(texts)),
        *(
            f"{caller} calls {name} with too few arguments"
            for caller, text in pairs
            for name, count in _calls(text)
            if name in texts and count < _required_arguments(texts[name])
        ),
    ]


def mentioned_functions(script):
    return set(re.findall(rf"(?<![\w$]){FUNCTION}(?![a-z_-]|\(\))", without_comments(script)))
