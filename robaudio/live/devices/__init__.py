"""Finding devices, keeping them connected, and the processes that hold them."""
