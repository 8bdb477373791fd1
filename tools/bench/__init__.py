"""The benchmarks of the CPU, and the workloads that those of the GPU share."""
