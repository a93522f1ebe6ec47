"""The modules that the router puts at the two ends of a route with `via`."""
