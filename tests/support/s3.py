"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import socket
import subprocess

from slurmrun.sandbox import network
from support import needs
from support.lab import until

KEYS = {"AWS_ACCESS_KEY_ID": "TESTACCESS7Q2K", "AWS_SECRET_ACCESS_KEY": "test/secret+9fZx41"}
_SERVICES = ("master.port", "volume.port", "filer.port", "s3.port")


class S3:
    """The store, with the bucket `lab`. Its S3 gateway is a separate process, which `down` stops."""

    def __init__(self, folder):
        self._weed, self.rclone_path, self._folder = needs.program("weed"), needs.program("rclone"), folder
        names = [name + suffix for name in _SERVICES for suffix in ("", ".grpc")]
        self._held = contextlib.ExitStack()
        self._ports = {name: network.reserve_port(self._held) for name in names}
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self._running = []

    def __enter__(self):
        credentials = [{"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = [f"-{name}={port}" for name, port in self._ports.items() if not name.startswith("s3")]
        sizes = ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"]
        self._start("server", "-dir=.", "-ip=127.0.0.1", "-filer", "-master.telemetry=false", *sizes, *ports)
        try:
            until(lambda: self._listens("filer.port.grpc"), 120)
            self._start_gateway()
            until(lambda: self.rclone("mkdir", ":s3:lab", check=False).returncode == 0)
            until(lambda: self.rclone("rcat", ":s3:lab/ready", input=b"yes", check=False).returncode == 0)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self._running:
            self._stop_last()
        self._held.close()

    @contextlib.contextmanager
    def down(self):
        self._stop_last()
        try:
            yield
        finally:
            self._start_gateway()

    def _start(self, *arguments):
        with (self._folder / "log").open("ab") as log:
            argv = [self._weed, *arguments, "-ip.bind=127.0.0.1"]
            self._running.append(subprocess.Popen(argv, cwd=self._folder, stdout=log, stderr=log))

    def _stop_last(self):
        process = self._running.pop()
        process.kill()
        process.wait()

    def _start_gateway(self):
        ports = self._ports
        filer = f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
        own = [f"-port={ports['s3.port']}", f"-port.grpc={ports['s3.port.grpc']}", "-port.iceberg=0"]
        self._start("s3", "-config=s3.json", filer, *own)
        until(lambda: self._listens("s3.port"), 120)

    def _listens(self, name):
        assert all(each.poll() is None for each in self._running), (self._folder / "log").read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._ports[name])) == 0

    def rclone(self, *arguments, check=True, **options):
        env = {
            "PATH": os.environ["PATH"],
            "RCLONE_CONFIG": os.devnull,
            "RCLONE_S3_PROVIDER": "Other",
            "RCLONE_S3_ENDPOINT": self.endpoint,
            "RCLONE_S3_ACCESS_KEY_ID": KEYS["AWS_ACCESS_KEY_ID"],
            "RCLONE_S3_SECRET_ACCESS_KEY": KEYS["AWS_SECRET_ACCESS_KEY"],
        }
        done = subprocess.run([self.rclone_path, *arguments], env=env, capture_output=True, **options)
        assert not check or done.returncode == 0, done.stderr
        return done

    def put(self, prefix, files):
        for name, text in files.items():
            self.rclone("rcat", f":s3:lab/{prefix}/{name}", input=text.encode())

    def read(self, key):
        return self.rclone("cat", f":s3:lab/{key}").stdout.decode()

    def names(self, prefix):
        return set(self.rclone("lsf", "-R", "--files-only", f":s3:lab/{prefix}").stdout.decode().splitlines())
