"""What must keep time: the engine's loops, their rings, and playout."""
