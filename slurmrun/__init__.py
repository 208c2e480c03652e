"""Render, launch and track training jobs on Slurm."""
