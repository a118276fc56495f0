"""What a device is: the same for the blocking and the asyncio one."""

import math
from typing import Iterable, Mapping

from . import _wire

NAME_MAX = 31
RUNTIMES_MAX = 64
SPEED_MAX = 3.4e38

# Each report moves the device's speed this part of the way.
SPEED_WEIGHT = 0.25


def _checked(attributes: Mapping[str, float]) -> dict[str, float]:
    checked = {}
    for name, value in attributes.items():
        if not 0 < len(name.encode()) <= NAME_MAX:
            raise ValueError(f"an attribute's name has 1 to {NAME_MAX} bytes, unlike {name!r}")
        if isinstance(value, (str, bytes)) or not math.isfinite(value):
            raise ValueError(f"the attribute {name} must be a finite number, not {value!r}")
        if name.lower() in checked:
            raise ValueError(f"the attribute {name} is given twice; names ignore case")
        checked[name.lower()] = float(value)
    return checked


class Profile:
    def __init__(self, public: Mapping[str, float], private: Mapping[str, float],
                 runtimes: Iterable[str], speed: float) -> None:
        self._public: dict[str, float] = {}
        self.attributes: dict[str, float] = {}  # of both kinds
        self.update(public, private)
        self._runtimes = [runtimes] if isinstance(runtimes, str) else list(runtimes)
        if len(self._runtimes) > RUNTIMES_MAX or "" in self._runtimes:
            raise ValueError(f"a device has up to {RUNTIMES_MAX} runtimes, each with a name")
        if not 0 <= speed <= SPEED_MAX:
            raise ValueError(f"speed must be finite and at least 0, not {speed!r}")
        self.speed = speed

    def update(self, public: Mapping[str, float], private: Mapping[str, float]) -> None:
        public, private = _checked(public), _checked(private)
        if both := public.keys() & private.keys():
            raise ValueError(f"the attribute {min(both)} is both public and private")
        self._public = {name: value for name, value in (self._public | public).items()
                        if name not in private}
        self.attributes = self.attributes | public | private

    def learn_speed(self, shown: float) -> None:
        if 0 < shown < math.inf:
            self.speed += (shown - self.speed) * (SPEED_WEIGHT if self.speed > 0 else 1)

    def encode(self, attribute_list: int, names: list[str]) -> bytes:
        values = [self._public.get(name, math.nan) for name in names]
        return _wire.profile(attribute_list, self.speed, values, self._runtimes)
