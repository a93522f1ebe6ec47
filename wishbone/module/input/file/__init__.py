"""Reading files: once, or following them."""
