"""Who speaks, when and from where, and whether the microphones work."""
