"""Builds the request for the shell, and separates the script's output from everything else that a login prints."""

import os
import shlex

from slurmrun.errors import InputError

# The standard streams move to descriptors 5 to 7, which start-up files do not use. `&&` makes sure that a script does
# not run if the connection was lost in the middle of it. Its length is sent first, so that bash can read it in blocks.
_READER = (
    "set +euxv; IFS= read -r slurmrun_source <&7 && "
    'LC_ALL=C IFS= read -r -N "$slurmrun_source" slurmrun_source <&7 && eval "$slurmrun_source"'
)
_DEFAULTS = (
    "set +aefuvxCET +o pipefail +o posix -B; trap - ERR DEBUG RETURN; unset CDPATH GLOBIGNORE; IFS=$' \\t\\n'; "
    "shopt -u dotglob expand_aliases extglob failglob nocaseglob nocasematch nullglob xpg_echo"
)
# TCP sends about 14 kB before it waits for an answer, so a longer request costs another round trip.
_COMPRESS_ABOVE = 10_000


def shell(*, login: bool) -> list[str]:
    """The command line for every script. It has no `'`, `!` or backslash, so sh, tcsh, fish and zsh all accept it."""
    return ["sh", "-c", f'exec bash -{"l" * login}c "$0" 7<&0 6>&1 5>&2 </dev/null >/dev/null', _READER]


REMOTE_COMMAND = shlex.join(shell(login=True))


def request(script: str, prelude: str, token: str, *, compress: bool) -> bytes:
    """The bash source that runs `script` between markers. It is sent before the script's standard input."""
    if "\0" in script + prelude:
        raise InputError("shell code cannot contain a NUL character")
    if compress and len(script) > _COMPRESS_ABOVE:
        script = _compressed(script)
    begin, end = f"builtin printf '\\377{token}<'", f"builtin printf '\\377{token}>%03d'"
    source = f"""unset slurmrun_source
{_DEFAULTS}
eval {shlex.quote(prelude)} </dev/null >&5 2>&5 5>&- 6>&- 7<&-
{{ {_DEFAULTS}; }} 2>/dev/null
exec 2>/dev/null; {begin} >&6; {begin} >&5
(exec <&7 >&6 2>&5 5>&- 6>&- 7<&-; set --; eval {shlex.quote(script)})
set -- $?; {end} $1 >&5; {end} $1 >&6
""".encode(errors="surrogateescape")
    return b"%d\n%b" % (len(source), source)


def _compressed(script: str) -> str:
    """A short script that unpacks this one and runs it."""
    import base64
    import gzip

    data = base64.b64encode(gzip.compress(script.encode(errors="surrogateescape"))).decode()
    unpack = f"PATH=$PATH:/usr/bin:/bin; builtin printf %s {data} | command base64 -d | command gzip -dc"
    return f'slurmrun_source=$({unpack}) && eval "$slurmrun_source"'


def new_token() -> str:
    return os.urandom(12).hex()


class Frame:
    """Extracts the bytes between the start marker and the end marker of one stream."""

    def __init__(self, token: str) -> None:
        # UTF-8 text never contains 0xff, so text is never delayed as the possible start of a marker.
        self._begin, self._end = (b"\xff" + token.encode() + sign for sign in (b"<", b">"))
        self._held = b""
        self.before = b""
        self.begun = False
        self.status: int | None = None

    def feed(self, data: bytes) -> bytes:
        if self.status is not None:
            return b""
        if not self.begun:
            before, found, data = (self.before + data).partition(self._begin)
            self.before, self.begun = before[-65536:], bool(found)
        data = self._held + data
        cut = data.find(self._end)
        if cut >= 0:
            digits = data[cut + len(self._end) :][:3]
            if len(digits) == 3:
                self.status = int(digits)
        else:
            cut = data.rfind(b"\xff", -len(self._end))
            if cut < 0 or not self._end.startswith(data[cut:]):
                cut = len(data)
        self._held = data[cut:]
        return data[:cut]

    def release(self) -> bytes:
        """Return binary data that only looked like the start of a marker.

        Call this when no data has arrived for a while. A real marker is written in one piece.
        """
        if self._held.startswith(self._end):
            return b""
        held, self._held = self._held, b""
        return held
