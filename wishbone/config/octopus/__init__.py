"""Translates Señor Octopus files."""
