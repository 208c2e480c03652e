"""A job without devices."""

from slurmrun.accelerators.record import Accelerator

ACCELERATOR = Accelerator(
    name="cpu", has_devices=False, gres="gpu", gres_pattern="", tool="", device_variables=(), memory={}
)
