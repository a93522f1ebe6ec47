"""From files to blueprints, and from names to components."""
