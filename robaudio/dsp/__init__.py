"""Signal processing that knows nothing of talkers: STFT, resampling, acoustics."""
