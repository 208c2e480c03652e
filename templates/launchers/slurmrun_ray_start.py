"""A hook for `ray start`, named by RAY_START_HOOK, that lets Ray start on a node where imports are slow.

Ray 2.61's raylet aborts unless its Python agents report their ports within 15 seconds, and no setting changes that.
It does not wait for a port that it is given. `ray start` passes on three of the four, and this hook passes the last.
"""

import subprocess
from typing import Any

from ray._private import services

FLAG = "dashboard_agent_listen_port"


def pass_agent_port(parameters: Any, is_head: bool) -> None:
    ray_services: Any = services
    raylet, start = ray_services.RAYLET_EXECUTABLE, ray_services.start_ray_process
    # An older raylet does not wait, and would refuse the flag.
    if FLAG not in subprocess.run([raylet, "--help"], capture_output=True, text=True).stdout:
        return

    def start_with_port(command: list[str], *args: object, **kwargs: object) -> object:
        extra = [f"--{FLAG}={parameters.dashboard_agent_listen_port}"] if command[0] == raylet else []
        return start(command + extra, *args, **kwargs)

    ray_services.start_ray_process = start_with_port
