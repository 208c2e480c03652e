"""Tests of what users rely on: the released interface, stored runs, the manual and the installed package."""
