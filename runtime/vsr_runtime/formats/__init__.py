"""Bytes on disk in, checked records out, and back. No algorithm lives here."""
