"""Flows of Python callables. They need no router."""
