"""Stands in for the package that an installed MindSpeed-MM has."""
