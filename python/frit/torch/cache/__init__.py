"""Traces that outlive the process: in AOTAutograd's cache, and in a saved `aot_compile`."""
