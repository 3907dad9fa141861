"""A real-time, two-microphone hearing front end for robots."""
