"""Turning the beam and the noise estimates into clean speech."""
