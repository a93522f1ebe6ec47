"""Module functions change the events of a queue; template functions are called in templates."""
