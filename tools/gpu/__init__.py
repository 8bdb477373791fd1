"""Checks of the CUDA back end: the bundle for a GPU host, and NVRTC over every kernel."""
