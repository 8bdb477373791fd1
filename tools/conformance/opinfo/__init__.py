"""Checks the frit backend on the samples with which PyTorch tests its own operators."""
