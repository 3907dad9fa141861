"""The chain, and its stages."""
