"""Kernels that need numba. Importing them is slow, so only `kernels.solve` does, and only on use."""
