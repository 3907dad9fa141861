"""The words that every layer shares: constants, settings, geometry, chunks and utterances."""
