"""The engine. It knows no YAML, command line or concrete module."""
