"""Loopback stand-ins for the venues, with their documented quirks."""
