"""Modules that bring events in."""
