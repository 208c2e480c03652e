"""NVIDIA's XID codes: what each means, and whether the node is still usable."""

from slurmrun.accelerators.health import Verdict

_APPLICATION = {
    13: "graphics engine exception",
    31: "memory page fault",
    32: "bad push buffer",
    43: "the GPU stopped processing",
    69: "graphics engine class error",
}
_HARDWARE = {
    48: "double-bit ECC error",
    62: "a micro-controller halted",
    64: "a memory row could not be remapped",
    74: "NVLink error",
    79: "the GPU has fallen off the bus",
    95: "uncontained memory error",
    109: "context-switch timeout",
    119: "GSP timeout",
    120: "GSP error",
    140: "unrecovered ECC error",
    143: "the GPU failed to initialise",
}
_OTHERS: dict[int, tuple[Verdict, str]] = {
    45: ("healthy", "clean-up after another error, or after a killed process"),
    63: ("warning", "a memory row is to be remapped at the GPU's next reset"),
    92: ("warning", "many single-bit ECC errors"),
    94: ("warning", "contained memory error; restarting the job is enough"),
    154: ("warning", "the GPU's recovery action changed, after another error"),
}


def explain(code: int) -> tuple[Verdict, str]:
    if code in _APPLICATION:
        return "healthy", f"{_APPLICATION[code]}; usually the application's fault"
    if code in _HARDWARE:
        return "faulty", f"{_HARDWARE[code]}; hardware or driver, so avoid the node"
    return _OTHERS.get(code, ("warning", "not a code that slurmrun knows; see NVIDIA's Xid catalog"))
