"""Writes random PyTorch programs, and compares frit's results with eager's."""
