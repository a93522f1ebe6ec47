"""Modules that deliver events."""
