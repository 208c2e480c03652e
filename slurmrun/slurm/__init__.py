"""The output of Slurm's commands, each beside the format that asks for it."""
