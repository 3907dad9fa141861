"""All that needs numba, and is imported only when a kernel has to be compiled.

It leans on numba's internals, which is why pyproject.toml bounds that version.
"""
