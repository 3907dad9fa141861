"""Listening toward one talker."""
