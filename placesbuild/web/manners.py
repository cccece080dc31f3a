"""How hard one host may be asked, and when it is left alone."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

FIRST_BACKOFF = 5.0  # seconds
_LONGEST_BACKOFF = 3600.0
_SILENCES_TO_SUSPECT = 4
_SILENCES_TO_GIVE_UP = 24
# How long a host that has stopped answering is taken to be down, in seconds.
_DOWN_FOR = 120.0


class Policy(NamedTuple):
    connections: int
    bytes_per_second: float = float("inf")


# What these operators ask for, for all their image hosts together; --per-host cannot raise it.
_POLICIES = {"wikimedia.org": Policy(2, 25e6 / 8), "staticflickr.com": Policy(2)}


@lru_cache(maxsize=4096)
def budget_name(host: str) -> str:
    """Hosts with the same name here share one allowance."""
    return next((domain for domain in _POLICIES if f".{host}".endswith(f".{domain}")), host)


@dataclass(slots=True)
class Manners:
    """One host's allowance. Times are Unix seconds, so that a pause can outlast the process."""

    policy: Policy
    active: int = 0
    ready_at: float = 0.0
    paused_until: float = 0.0
    refusals: int = 0
    silences: int = 0
    answered_at: float = 0.0
    seems_down: bool = False
    """Several connections have been silent for a whole deadline, so the next only look for a sign of life."""
    down_until: float = 0.0

    @classmethod
    def of(cls, name: str, per_host: int) -> "Manners":
        policy = _POLICIES.get(name, Policy(per_host))
        return cls(policy._replace(connections=min(per_host, policy.connections)))

    @property
    def has_room(self) -> bool:
        # After a refusal, one request finds out whether we are welcome again.
        return self.active < (1 if self.refusals else self.policy.connections)

    def wait_until(self, moment: float) -> None:
        self.ready_at = max(self.ready_at, moment)

    def answered(self, started: float, now: float, size: int) -> None:
        self.silences, self.seems_down, self.answered_at = 0, False, now
        if started >= self.paused_until:
            self.refusals = 0
        self.ready_at = max(self.ready_at, started) + size / self.policy.bytes_per_second

    def refused(self, started: float, now: float, retry_after: float | None) -> None:
        """Pause after a 429 or 503. Requests that were already on their way do not lengthen the back-off."""
        self.refusals += started >= self.paused_until
        backoff = min(FIRST_BACKOFF * 2 ** min(self.refusals - 1, 20), _LONGEST_BACKOFF)
        self.paused_until = max(self.paused_until, now + (backoff if retry_after is None else retry_after))
        self.wait_until(self.paused_until)

    def silent(self, started: float, now: float) -> None:
        """After many time-outs in a row, stop spending a whole deadline on each of the host's URLs."""
        self.silences += 1
        self.seems_down |= self.answered_at <= started and self.silences + self.active >= _SILENCES_TO_SUSPECT
        if self.silences >= max(_SILENCES_TO_GIVE_UP, 2 * self.policy.connections):
            self.down_until = now + _DOWN_FOR
