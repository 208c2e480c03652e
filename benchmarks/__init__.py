"""Measurements of slurmrun on the sandbox. `python -m benchmarks --help` lists them."""
