"""What every kernel stands on: compilation, shared state, atomics and vector arithmetic."""
