"""Tests of the job's bash, which they source or render. They need no Slurm."""
