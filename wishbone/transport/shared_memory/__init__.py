"""Keyed state that the replicas of a module share in Redis."""
