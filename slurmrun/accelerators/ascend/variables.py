"""The values that Ascend's environment variables may take. HCCL fails at the first one that is out of range."""

import re
from collections.abc import Iterator, Mapping

from slurmrun.accelerators.record import VariableProblem

_INT_MAX = 2**31 - 1
_RANGES = {
    "HCCL_CONNECT_TIMEOUT": (120, 7200),
    "HCCL_EXEC_TIMEOUT": (0, _INT_MAX),
    "HCCL_EVENT_TIMEOUT": (0, _INT_MAX),
    "HCCL_IF_BASE_PORT": (1024, 65520),
    "HCCL_BUFFSIZE": (1, _INT_MAX),
    "HCCL_RDMA_TIMEOUT": (5, 20),
    "HCCL_RDMA_RETRY_CNT": (1, 7),
    "HCCL_RDMA_TC": (0, 252),
    "HCCL_RDMA_SL": (0, 7),
    "HCCL_WHITELIST_DISABLE": (0, 1),
    "HCCL_ASYNC_ERROR_HANDLING": (0, 1),
    "TASK_QUEUE_ENABLE": (0, 2),
    "ASCEND_GLOBAL_LOG_LEVEL": (0, 4),
    "ASCEND_SLOG_PRINT_TO_STDOUT": (0, 1),
}
_PORT_RANGES = ("HCCL_HOST_SOCKET_PORT_RANGE", "HCCL_NPU_SOCKET_PORT_RANGE")
_DEFAULT_EXEC_TIMEOUT = 1836
_AIV_EXEC_TIMEOUT = 1091


def problems(env: Mapping[str, str]) -> Iterator[VariableProblem]:
    env = {name: value for name, value in env.items() if value}
    for name, value in env.items():
        if fix := _fix(name, value):
            is_fatal = name.startswith(("HCCL_", "TASK_", "PYTORCH_"))
            yield VariableProblem("error" if is_fatal else "warning", name, f"{name} cannot be {value}; {fix}")
        elif name.startswith("HCCL_") and name not in _RANGES:
            known = next((each for each in _RANGES if _without_typos(each) == _without_typos(name)), None)
            if known:
                yield VariableProblem("warning", name, f"HCCL does not read {name}; did you mean {known}?")
    execution, event = (_integer(env.get(f"HCCL_{name}_TIMEOUT", "")) for name in ("EXEC", "EVENT"))
    limit = _DEFAULT_EXEC_TIMEOUT if execution is None else execution
    if event and event <= limit:
        problem = f"HCCL_EVENT_TIMEOUT {event} must exceed HCCL_EXEC_TIMEOUT, which is {limit}; use {limit + 32}"
        yield VariableProblem("error", "HCCL_EVENT_TIMEOUT", problem)
    if env.get("HCCL_OP_EXPANSION_MODE") == "AIV" and (execution or 0) > _AIV_EXEC_TIMEOUT:
        problem = f"HCCL_EXEC_TIMEOUT {execution} is more than AIV mode allows; use at most {_AIV_EXEC_TIMEOUT}"
        yield VariableProblem("error", "HCCL_EXEC_TIMEOUT", problem)
    if "PYTORCH_ALLOC_CONF" in env and "PYTORCH_NPU_ALLOC_CONF" in env:
        problem = (
            "torch_npu 26.2 and newer refuse PYTORCH_ALLOC_CONF together with PYTORCH_NPU_ALLOC_CONF; keep the second"
        )
        yield VariableProblem("warning", "PYTORCH_ALLOC_CONF", problem)


def _fix(name: str, value: str) -> str | None:
    if name in _RANGES:
        (low, high), number = _RANGES[name], _integer(value)
        if number is None or not low <= number <= high:
            return f"use a whole number from {low}" + (" up" if high == _INT_MAX else f" to {high}")
        if name == "HCCL_RDMA_TC" and number % 4:
            return f"use a multiple of 4, such as {number // 4 * 4}"
    elif name in _PORT_RANGES and value != "auto" and not all(map(_is_port_range, value.split(","))):
        return "use auto, or ports and ranges up to 65535, such as 60000-60050,60100"
    elif name == "HCCL_DETERMINISTIC" and value.lower() not in ("false", "true", "strict"):
        return "use false, true or strict"
    elif name == "CPU_AFFINITY_CONF" and not re.match(r"(mode:)?[012](,|$)", value):
        return "use 0, 1 or 2"
    elif name == "ASCEND_RT_VISIBLE_DEVICES":
        ids = [number for word in value.split(",") if (number := _integer(word)) is not None]
        if ",".join(map(str, sorted(set(ids)))) != value:
            return "use ascending order and only commas, as in 0,1,2,3, or the rest of the list is silently ignored"
    elif name == "PYTORCH_NPU_ALLOC_CONF":
        other = re.search("max_split_size_mb|garbage_collection_threshold", value)
        if other and "expandable_segments:True" in value:
            return f"expandable_segments excludes {other[0]}, so keep one of them"
    return None


def _is_port_range(text: str) -> bool:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text.strip())
    return match is not None and 1 <= int(match[1]) <= int(match[2] or match[1]) <= 65535


def _integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None


def _without_typos(name: str) -> str:
    return name.replace("_", "").replace("CONNECTION", "CONNECT").replace("BUFFER", "BUFF")
