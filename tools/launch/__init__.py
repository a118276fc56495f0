"""Builds and runs muster's programs from a checkout, for quickstart and the benchmarks."""
