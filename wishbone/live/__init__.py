"""Views of a running router."""
