"""Which microphones work, how they differ, and where they are."""
