"""The add-ons of Wishbone 3: their names and arguments, on our own modules."""
