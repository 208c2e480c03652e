"""Whatever archive `fetch` is sent, it writes only inside the destination."""

import io
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from tarfile import DIRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

from hypothesis import given
from hypothesis import strategies as st

from slurmrun import InputError
from slurmrun.runs.fetch import unpack


def unpacked(folder, *members):
    """Unpack beside a file that must not change, and give the names inside."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size, member.mode = kind, link, 3 * (kind == REGTYPE), 0o6777
            archive.addfile(member, io.BytesIO(b"new"))
    (folder / "ours").write_text("old")
    with suppress(InputError):
        unpack(io.BytesIO(buffer.getvalue()), folder / "dest")
    assert sorted(os.listdir(folder)) == ["dest", "ours"]
    assert ((folder / "ours").read_text(), (folder / "ours").stat().st_nlink) == ("old", 1)
    return sorted(str(path.relative_to(folder / "dest")) for path in (folder / "dest").rglob("*"))


def test_names_and_links_that_lead_out_are_left_out(tmp_path, caplog):
    bad = [
        ("../ours", REGTYPE, ""),
        (f"{tmp_path}/ours", REGTYPE, ""),
        ("up", SYMTYPE, ".."),
        ("absolute", SYMTYPE, str(tmp_path)),
        ("hard", LNKTYPE, "../ours"),
        ("pipe", FIFOTYPE, ""),
        ("later", SYMTYPE, "here/.."),  # inside, until `here` is made
    ]
    good = [
        ("here", SYMTYPE, "."),
        ("a/file", REGTYPE, ""),
        ("b/link", SYMTYPE, "../a/file"),
        ("loop", SYMTYPE, "loop"),
    ]
    behind = [("here/up", SYMTYPE, ".."), ("loop/file", REGTYPE, "")]
    assert unpacked(tmp_path, *bad, *good, *behind) == ["a", "a/file", "b", "b/link", "here", "loop"]
    assert [message.split()[2].rstrip(",") for message in caplog.messages] == [name for name, *_ in bad + behind]
    assert (tmp_path / "dest/b/link").read_text() == "new" and not (tmp_path / "dest/a/file").stat().st_mode & 0o6000


def test_links_that_are_there_already_are_not_written_through(tmp_path):
    (tmp_path / "dest").mkdir()
    (tmp_path / "dest/folder").symlink_to(tmp_path)
    (tmp_path / "dest/file").symlink_to(tmp_path / "ours")
    unpacked(tmp_path, ("folder/ours", REGTYPE, ""), ("file", REGTYPE, ""))
    assert (tmp_path / "dest/file").read_text() == "new"


def test_a_chain_of_links_longer_than_the_path_limit_cannot_escape(tmp_path):
    """Such a chain makes realpath give up and call the path harmless."""
    members, path, long = [], "", "d" * 247
    for short in "abcdefghijklmnop":
        members += [(path + long, DIRTYPE, ""), (path + short, SYMTYPE, long)]
        path += f"{short}/"
    members += [(path + "l" * 254, SYMTYPE, "../" * 16), ("escape", SYMTYPE, path + "l" * 254 + "/..")]
    unpacked(tmp_path, *members, ("escape/ours", REGTYPE, ""))
    assert not (tmp_path / "dest/escape").is_symlink()


paths = st.lists(st.sampled_from(["a", "b", "..", ".", "ours"]), min_size=1, max_size=3).map("/".join)


@given(st.lists(st.tuples(paths, st.sampled_from([SYMTYPE, SYMTYPE, REGTYPE, DIRTYPE, LNKTYPE]), paths), max_size=8))
def test_no_archive_leaves_a_link_that_leads_out(members):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for each in unpacked(folder, *members):
            assert Path(os.path.realpath(folder / "dest" / each)).is_relative_to(folder / "dest")
