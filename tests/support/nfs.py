"""A sandbox whose nodes and login node each see the shared folder through a cache of their own, as on NFS."""

import contextlib
import ctypes.util
import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from slurmrun.sandbox import Sandbox, SandboxError
from support import needs
from support.lab import until


@contextlib.contextmanager
def view(source, mount_point, *options):
    needs.root("to mount a FUSE file system")
    needs.modules("mfusepy")
    if not (os.path.exists("/dev/fuse") and ctypes.util.find_library("fuse3")):
        needs.missing("/dev/fuse and libfuse 3")
    mount_point.mkdir(parents=True)
    argv = [sys.executable, "-I", Path(__file__).with_name("nfs_view.py"), source, mount_point, *options]
    with subprocess.Popen(argv, env=os.environ | {"FUSE_LIBRARY_NAME": "fuse3"}) as server:
        try:
            until(lambda: os.path.ismount(mount_point) or server.poll() is not None)
            assert server.poll() is None, "the view could not be mounted"
            yield mount_point
        finally:
            server.kill()
            subprocess.run(["umount", "--lazy", mount_point])


class _WithViews(Sandbox):
    """This process sees `shared` as the file server does. Each daemon has its view mounted there instead."""

    def _launch(self, daemons):
        def behind_view(name, daemon):
            view = self.directory.parent / "views" / name
            mount = 'mount --bind "$0" "$1" && shift && exec "$@"'
            argv = [
                shutil.which("unshare"),
                "--mount",
                "/bin/sh",
                "-c",
                mount,
                str(view),
                str(self.shared),
                *daemon.argv,
            ]
            return dataclasses.replace(daemon, argv=argv) if view.exists() else daemon

        super()._launch({name: behind_view(name, daemon) for name, daemon in daemons.items()})


@contextlib.contextmanager
def sandbox(settings, *, cached=True):
    """Its `shared` is the folder for workdirs."""
    folder = Path(tempfile.mkdtemp(prefix="slurmrun-test-"))
    folder.chmod(0o755)
    box = _WithViews(folder / "box")
    box.shared = folder / "shared"
    box.shared.mkdir()
    box.shared.chmod(0o777)
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for name in ("sshd", *settings.nodes) if cached else ():
            stack.enter_context(view(box.shared, folder / "views" / name))
        stack.callback(box.down)
        try:
            box.up(settings)
        except SandboxError as error:
            needs.missing(f"a sandbox: {error}")
        yield box
