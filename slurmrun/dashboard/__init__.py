"""The web console: a second front end on the library, with no cluster logic of its own."""
