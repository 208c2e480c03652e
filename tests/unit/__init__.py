"""Tests that need neither Slurm nor PyTorch."""
