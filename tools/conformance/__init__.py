"""Comparisons with eager PyTorch, on its operators and on whole models."""
