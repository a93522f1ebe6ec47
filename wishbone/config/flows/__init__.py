"""Translates Flows recipes."""
