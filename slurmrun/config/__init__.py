"""Recipes and cluster profiles: their schema, and how files and options become one checked value."""
