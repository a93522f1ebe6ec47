"""Checks, tests and traces of a pipeline, without the world around it."""
