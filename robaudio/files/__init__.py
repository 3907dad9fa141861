"""Audio files and pipes: reading them as they come, and writing results without losing any."""
