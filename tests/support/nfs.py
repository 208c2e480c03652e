"""A sandbox whose nodes and login node each see the shared folder through their own cache, as on NFS."""

import contextlib
import ctypes.util
import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

from slurmrun.sandbox import Sandbox
from support import needs, sandboxes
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
    """Put workdirs under the sandbox's `shared` folder. With cached=False, it is an ordinary local folder."""
    with sandboxes.public_folder() as folder, contextlib.ExitStack() as stack:
        box = _WithViews(folder / "box")
        box.shared = folder / "shared"
        box.shared.mkdir()
        box.shared.chmod(0o777)
        for name in ("sshd", *settings.nodes) if cached else ():
            stack.enter_context(view(box.shared, folder / "views" / name))
        yield stack.enter_context(sandboxes.started(box, settings))
