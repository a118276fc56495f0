"""What a device is: the same for the blocking and the asyncio one."""

import logging
import math
from typing import Iterable, Mapping

from . import _values, _wire
from ._values import Attribute, Readings

NAME_MAX = 31
TAGS_MAX = 32
RUNTIMES_MAX = 64
SPEED_MAX = 3.4e38

# Each report moves the device's speed this part of the way.
SPEED_WEIGHT = 0.25

WANTED = {
    _values.NUMBER: "a number",
    _values.VERSION: 'a version: a text such as "3.10.1", of up to four parts and about 14 digits',
    _values.TEXT: "a text",
    _values.TAGS: f"tags: texts, of which a device sends {TAGS_MAX} in all",
}

log = logging.getLogger("muster")


def _checked(attributes: Mapping[str, Attribute]) -> dict[str, Readings]:
    checked = {}
    for name, value in attributes.items():
        if not 0 < len(name.encode()) <= NAME_MAX:
            raise ValueError(f"an attribute's name has 1 to {NAME_MAX} bytes, unlike {name!r}")
        if name.lower() in checked:
            raise ValueError(f"the attribute {name} is given twice; names ignore case")
        checked[name.lower()] = _values.read(name.lower(), value)
    return checked


def _is_blank(given: Attribute) -> bool:
    return isinstance(given, (str, list)) and not "".join(given).strip()


class Profile:
    def __init__(self, public: Mapping[str, Attribute], private: Mapping[str, Attribute],
                 runtimes: Iterable[str], speed: float) -> None:
        self._public: dict[str, Readings] = {}
        self.attributes: dict[str, Readings] = {}  # of both kinds
        self._warned: set[str] = set()
        self.update(public, private)
        self._runtimes = [runtimes] if isinstance(runtimes, str) else list(runtimes)
        if len(self._runtimes) > RUNTIMES_MAX or "" in self._runtimes:
            raise ValueError(f"a device has up to {RUNTIMES_MAX} runtimes, each with a name")
        if not 0 <= speed <= SPEED_MAX:
            raise ValueError(f"speed must be finite and at least 0, not {speed!r}")
        self.speed = speed

    def update(self, public: Mapping[str, Attribute], private: Mapping[str, Attribute]) -> None:
        shown, hidden = _checked(public), _checked(private)
        if both := shown.keys() & hidden.keys():
            raise ValueError(f"the attribute {min(both)} is both public and private")
        self._public = {name: value for name, value in (self._public | shown).items()
                        if name not in hidden}
        self.attributes = self.attributes | shown | hidden

    def learn_speed(self, shown: float) -> None:
        if 0 < shown < math.inf:
            self.speed += (shown - self.speed) * (SPEED_WEIGHT if self.speed > 0 else 1)

    def encode(self, attribute_list: int, listed: Iterable[tuple[str, int]]) -> bytes:
        values: list[float] = []
        tags: list[float] = []
        for name, type in listed:
            own = self._public.get(name, Readings())
            values.append({_values.NUMBER: own.number, _values.VERSION: own.version,
                           _values.TEXT: own.text}.get(type, math.nan))
            if type == _values.TAGS and own.tags and len(tags) + len(own.tags) <= TAGS_MAX:
                tags += own.tags
            elif math.isnan(values[-1]) and not _is_blank(own.given):
                self._warn(name, own.given, type)
        return _wire.profile(attribute_list, self.speed, values + tags, self._runtimes)

    def _warn(self, name: str, given: Attribute, type: int) -> None:
        if name not in self._warned:
            log.warning("the attribute %s=%r is not sent: the server wants %s", name, given,
                        WANTED.get(type, "a type that this package does not know"))
        self._warned.add(name)
