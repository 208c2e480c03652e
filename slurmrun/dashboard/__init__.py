"""The web dashboard. Like the command line, it only calls the library and has no cluster logic."""
