"""python nfs_view.py SOURCE MOUNT_POINT [--fixed-modes]: a view of a folder that caches as Linux's NFS client does.

- A lookup's result, even "no such file", is trusted until the client notices that the folder has changed.
- It notices after a minute, when it lists the folder, changes it, or looks up a name that it has not cached.
- A file's size and times are cached for three seconds, or until it is opened. Its data is not cached.
"""

import errno
import os
import stat
import sys
import time
from dataclasses import dataclass, field

import mfusepy

FOLDER_SECONDS, FILE_SECONDS = 60, 3


@dataclass
class Folder:
    version: tuple = ()
    checked: float = float("-inf")
    names: dict = field(default_factory=dict)  # to the attributes or None, and when they expire


class View(mfusepy.Operations):
    use_ns = True

    def __init__(self, source, has_modes):
        self.source, self.has_modes, self.folders = source, has_modes, {}

    def revalidate(self, path):
        folder = self.folders.setdefault(path, Folder())
        found = self.fetch(path)
        version = found and (found["st_ino"], found["st_ctime"])
        if version != folder.version:
            folder.names.clear()
        folder.version, folder.checked = version, time.monotonic()

    def fetch(self, path, descriptor=None):
        try:
            found = os.fstat(descriptor) if descriptor else os.lstat(self.source + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        plain = {f"st_{key}": getattr(found, f"st_{key}") for key in ("mode", "nlink", "uid", "gid", "size", "blocks")}
        times = {f"st_{key}": getattr(found, f"st_{key}_ns") for key in ("atime", "mtime", "ctime")}
        return plain | times | {"st_ino": found.st_ino ^ found.st_dev << 40}  # Other disks may be mounted below.

    def getattr(self, path, fh=None):
        found = self.fetch(path or "", fh) if fh or path == "/" else self.look_up(path)
        if found is None:
            raise mfusepy.FuseOSError(errno.ENOENT)
        return found

    def look_up(self, path):
        parent, name = os.path.split(path)
        folder, now = self.folders.setdefault(parent, Folder()), time.monotonic()
        if name not in folder.names or now > folder.checked + FOLDER_SECONDS:
            self.revalidate(parent)
        if name not in folder.names or now > folder.names[name][1]:
            found = self.fetch(path)
            is_file = found and not stat.S_ISDIR(found["st_mode"])
            folder.names[name] = found, now + (FILE_SECONDS if is_file else FOLDER_SECONDS)
            if found and not is_file:
                self.revalidate(path)
        return folder.names[name][0]

    def forget(self, path):
        if path:
            parent, name = os.path.split(path)
            self.folders.get(parent, Folder()).names.pop(name, None)

    def made(self, path):
        os.lchown(self.source + path, *mfusepy.fuse_get_context()[:2])

    def readdir(self, path, fh):
        self.revalidate(path)
        # The C library skips an entry whose inode number is 0.
        return [(name, {"st_ino": 1, "st_mode": 0}, 0) for name in (".", "..", *os.listdir(self.source + path))]

    def open(self, path, flags):
        self.forget(path)
        try:
            return os.open(self.source + path, flags)
        except FileNotFoundError:
            raise mfusepy.FuseOSError(errno.ESTALE) from None  # The kernel then looks the name up again.

    def create(self, path, mode, flags):
        self.forget(path)
        descriptor = os.open(self.source + path, flags | os.O_CREAT, mode if self.has_modes else 0o644)
        self.made(path)
        return descriptor

    def mkdir(self, path, mode):
        self.forget(path)
        os.mkdir(self.source + path, mode if self.has_modes else 0o755)
        self.made(path)

    def symlink(self, path, target):
        self.forget(path)
        os.symlink(target, self.source + path)
        self.made(path)

    def link(self, path, target):
        self.forget(path)
        os.link(self.source + target, self.source + path, follow_symlinks=False)

    def rename(self, old, new):
        self.forget(old)
        self.forget(new)
        os.rename(self.source + old, self.source + new)

    def unlink(self, path):
        self.forget(path)
        os.unlink(self.source + path)

    def rmdir(self, path):
        self.forget(path)
        os.rmdir(self.source + path)

    def chmod(self, path, mode):
        self.forget(path)
        if self.has_modes:
            os.chmod(self.source + path, mode)

    def chown(self, path, uid, gid):
        self.forget(path)
        os.lchown(self.source + path, uid, gid)

    def utimens(self, path, times=None):
        self.forget(path)
        # The kernel writes "now" and "leave it" as nanoseconds that are out of range.
        special = {2**30 - 1: time.time_ns(), 2**30 - 2: os.lstat(self.source + path).st_mtime_ns}
        times = tuple(special.get(each, each) for each in times or [2**30 - 1] * 2)
        os.utime(self.source + path, ns=times, follow_symlinks=False)

    def truncate(self, path, length, fh=None):
        self.forget(path)
        os.truncate(fh or self.source + path, length)

    def write(self, path, data, offset, fh):
        self.forget(path)
        return os.pwrite(fh, data, offset)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def readlink(self, path):
        return os.readlink(self.source + path)

    def release(self, path, fh):
        os.close(fh)

    def statfs(self, path):
        found = os.statvfs(self.source + path)
        return {key: getattr(found, key) for key in ("f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail")}


if __name__ == "__main__":
    os.umask(0)
    uncached = dict.fromkeys(("attr_timeout", "entry_timeout", "negative_timeout"), 0)
    switches = dict.fromkeys(("foreground", "nothreads", "allow_other", "direct_io", "use_ino", "hard_remove"), True)
    mfusepy.FUSE(View(sys.argv[1], "--fixed-modes" not in sys.argv), sys.argv[2], **uncached, **switches)
