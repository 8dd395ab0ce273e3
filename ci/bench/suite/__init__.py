"""The benchmarks behind ci/benchmark. docs/benchmarking.md describes them."""
