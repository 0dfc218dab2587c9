"""Copied into the library, as `oncobench.toy`, by the test that adds a study and a task."""
