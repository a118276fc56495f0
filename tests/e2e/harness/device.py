"""One device, played by `musterctl device`. Each request comes from a new port."""

import uuid
from typing import Any, Mapping, Sequence

from .programs import run_json
from .waiting import wait_until


class Device:
    """Each method returns the reply as JSON, and passes further arguments on as flags."""

    def __init__(self, server: str, number: int, attributes: Mapping[str, object],
                 prefix: Sequence[str] = ()) -> None:
        self.server = server
        self.id = str(uuid.UUID(int=number))
        self.attributes = attributes
        self.prefix = prefix

    def arguments(self, verb: str, *flags: object) -> list[object]:
        """musterctl's arguments, for a test that runs it in some other way."""
        patience = [] if "--timeout" in flags else ["--timeout", 30]
        return ["device", verb, "--server", self.server, "--id", self.id, *patience, *flags]

    def _send(self, verb: str, *flags: object) -> Any:
        return run_json("musterctl", *self.arguments(verb, *flags), prefix=self.prefix)

    def _attribute_flags(self) -> list[str]:
        return [word for name, value in self.attributes.items()
                for word in ("--attr", f"{name}={value}")]

    def checkin(self, *flags: object) -> Any:
        return self._send("checkin", *self._attribute_flags(), *flags)

    def accept(self, ticket: str, *flags: object) -> Any:
        return self._send("accept", "--ticket", ticket, *flags)

    def ping(self, lease: str, *flags: object) -> Any:
        return self._send("ping", "--lease", lease, *flags)

    def report(self, lease: str, *flags: object) -> Any:
        return self._send("report", "--lease", lease, *flags)

    def leave(self, *flags: object) -> Any:
        return self._send("leave", *flags)

    def join(self, *flags: object) -> Any:
        return self._send("join", *self._attribute_flags(), *flags)

    def offer(self, *flags: object) -> Any:
        """Checks in until there is an offer, and returns the best."""
        def offers() -> list[Any]:
            return list(self.checkin(*flags).get("offers", []))

        return wait_until(offers, "an offer")[0]

    def take_seat(self, *flags: object) -> Any:
        """Accepts the next offer. Returns the ASSIGN or HOLD."""
        reply = self.accept(self.offer(*flags)["ticket"])
        assert reply["reply"] in ("assign", "hold"), reply
        return reply
