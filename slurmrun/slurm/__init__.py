"""Parsers for the output of Slurm's commands. Each is beside the format and the bash that request that output."""
