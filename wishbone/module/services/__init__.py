"""Thin layers for web services, on the one HTTP client."""
