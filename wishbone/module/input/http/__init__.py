"""Receiving events over HTTP."""
