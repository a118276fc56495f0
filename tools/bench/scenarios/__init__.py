"""A module for each scenario, found by its name. Each has a one-line docstring, and:

    PROGRAMS: list[Path]                      what must be built first
    def run(bench: Bench) -> list[Figure]
"""
