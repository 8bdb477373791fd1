"""Fuzzers of graphs, of PyTorch programs and of the file readers."""
