"""Workflows that are started by files."""
