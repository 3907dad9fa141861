"""Adapters for voice-agent frameworks; docs/agents.md shows them. Each needs its extra."""
