"""Watching files and folders."""
