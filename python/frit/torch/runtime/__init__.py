"""From an ATen graph to programs, and calls of those."""
