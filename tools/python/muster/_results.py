"""Reads and checks what `muster-sim --json` prints. Times are seconds."""

import json
from dataclasses import dataclass

# Far beyond any run, and far enough below overflow for an axis.
LARGEST = 1e18


class BadResults(ValueError):
    """The message names the place and the fault."""


@dataclass(frozen=True)
class Job:
    name: str
    arrival: float
    jct: float | None  # None if it did not finish
    waited: float


@dataclass(frozen=True)
class Moment:
    time: float
    arrivals: float  # so far
    assigned: float  # so far
    free_seats: float


@dataclass(frozen=True)
class Stack:
    policies: str
    mean_jct: float | None
    p95_jct: float | None
    jobs: list[Job]
    timeline: list[Moment]

    @property
    def completion_times(self) -> list[float]:
        """Of the jobs that finished, shortest first."""
        return sorted(job.jct for job in self.jobs if job.jct is not None)

    @property
    def end(self) -> float:
        return max([job.arrival + (job.jct or 0) for job in self.jobs]
                   + [moment.time for moment in self.timeline])


def _brief(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 40 else text[:37] + "..."


class _Record:
    """A JSON object, and where it stands in the file."""

    def __init__(self, value: object, place: str) -> None:
        if not isinstance(value, dict):
            raise BadResults(f"{place} must be an object, not {_brief(value)}")
        self._keys: dict[str, object] = value
        self._place = place

    def _get(self, key: str) -> object:
        if key not in self._keys:
            raise BadResults(f'{self._place} has no "{key}"; give the output of muster-sim --json')
        return self._keys[key]

    def fault(self, key: str, wanted: str) -> BadResults:
        return BadResults(f'{self._place}: "{key}" must be {wanted}, not {_brief(self._get(key))}')

    def text(self, key: str) -> str:
        value = self._get(key)
        if not isinstance(value, str) or not value.isprintable():
            raise self.fault(key, "a line of text")
        return value

    def number(self, key: str) -> float:
        value = self._get(key)
        if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < LARGEST:
            return float(value)
        raise self.fault(key, f"a number from 0 to {LARGEST:g}")

    def number_or_none(self, key: str) -> float | None:
        return None if self._get(key) is None else self.number(key)

    def records(self, key: str, noun: str) -> list["_Record"]:
        items = self._get(key)
        if not isinstance(items, list) or not items:
            raise self.fault(key, f"a list with at least one {noun}")
        return [_Record(item, f"{self._place}, {noun} {number}")
                for number, item in enumerate(items, 1)]


def _read_timeline(records: list[_Record]) -> list[Moment]:
    moments = [Moment(record.number("time"), record.number("arrivals"), record.number("assigned"),
                      record.number("free_seats")) for record in records]
    for before, record in zip(moments, records[1:]):
        for key in ("time", "arrivals", "assigned"):
            if record.number(key) < getattr(before, key):
                raise record.fault(key, f"at least the {getattr(before, key):g} before it")
    return moments


def _read_stack(record: _Record) -> Stack:
    return Stack(
        record.text("policies") or "(no policies)",
        record.number_or_none("mean_jct"),
        record.number_or_none("p95_jct"),
        [Job(job.text("name"), job.number("arrival"), job.number_or_none("jct"),
             job.number("waited")) for job in record.records("jobs", "job")],
        _read_timeline(record.records("timeline", "moment")))


def read_results(content: bytes) -> list[Stack]:
    if not content.strip():
        raise BadResults("it is empty; give the output of muster-sim --json")
    try:
        stacks = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadResults(f"it is not JSON ({error}); run muster-sim with --json") from None
    if not isinstance(stacks, list) or not stacks:
        raise BadResults("it must be a list with an entry for each stack, as muster-sim --json "
                         f"prints, not {_brief(stacks)}")
    return [_read_stack(_Record(stack, f"stack {number}"))
            for number, stack in enumerate(stacks, 1)]
