"""Clients and servers of other systems, each shared by the modules that need it."""
