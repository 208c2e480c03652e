"""Lists the profile's folders on the cluster, with their free space."""

import posixpath
from typing import Any

import msgspec

from slurmrun.runs.site import Site


class Place(msgspec.Struct, frozen=True):
    """A folder. The sizes are those of its file system, even if it does not exist yet, or None after a timeout."""

    name: str
    path: str
    exists: bool
    free_bytes: int | None
    total_bytes: int | None

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def list_places(site: Site) -> list[Place]:
    profile = site.cluster.profile
    paths = {"workdir": profile.workdir}
    for name, path in msgspec.structs.asdict(profile.paths).items():
        paths[name] = path or posixpath.join(profile.workdir, name)
    fields = site.call("places", list(paths.values())).decode(errors="replace").split("\0")
    places = []
    for name, path, answer in zip(paths, fields[::2], fields[1::2], strict=False):
        exists, *numbers = answer.split() or ["no"]
        free, total = (int(blocks) * int(numbers[2]) for blocks in numbers[:2]) if len(numbers) == 3 else (None, None)
        places.append(Place(name, path, exists == "yes", free, total))
    return places
