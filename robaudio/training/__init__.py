"""Training the learned suppressor; needs the `train` extra."""
