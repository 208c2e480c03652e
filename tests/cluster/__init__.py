"""Tests that start a sandbox with Slurm and sshd. Some also need a browser or a container runtime."""
