"""Megatron is not a framework of its own here, but both verl and MindSpeed can train with it."""
