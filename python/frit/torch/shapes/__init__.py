"""Shapes, strides and their symbols."""
