"""Builds, wires, runs and drains a pipeline."""
