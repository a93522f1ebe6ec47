"""Modules that change events."""
