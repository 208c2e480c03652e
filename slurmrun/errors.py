"""What can go wrong, named for what happened to the user. Each class carries the CLI's exit status."""


class SlurmrunError(Exception):
    """Base of every error that slurmrun raises on purpose."""

    exit_status = 2


class InputError(SlurmrunError):
    """A recipe, profile, option or run name is wrong, or a check failed."""


class UnreachableError(SlurmrunError):
    """The cluster gave no answer. Trying again, with the same run id, is safe."""

    exit_status = 3


class RefusedError(SlurmrunError):
    """Slurm answered, and said no."""

    exit_status = 4


class WaitTimeoutError(SlurmrunError):
    """The time allowed for waiting passed. The job goes on."""

    exit_status = 124
