"""Decoders turn bytes into payloads; encoders turn them back."""
