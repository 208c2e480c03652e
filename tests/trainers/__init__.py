"""Tests that need PyTorch, Ray, verl, MindSpeed or another training library. Most also start a sandbox."""
