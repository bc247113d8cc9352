"""The circumstances of a request to a gallery."""

import time
from dataclasses import dataclass, field

from veinkit.gallery.access.rate_limits import RateLimits


@dataclass(frozen=True, kw_only=True)
class DecisionContext:
    """Who makes a request, where and when. The default is a local call at the current time.

    Attributes:
        actor: The name that events show, such as that of an API key.
        door: The name of the terminal at which the finger is presented, if any.
        time: The Unix time of the attempt, against which lockouts and end dates are evaluated.
        rate_limits: The limits on failed attempts. With None, nothing is counted or locked out.
    """

    actor: str = ""
    door: str | None = None
    time: float = field(default_factory=time.time)
    rate_limits: RateLimits | None = None

    @property
    def sensor_name(self) -> str:
        """The name under which the state of the sensor is stored. It is empty for the local sensor."""
        return self.door or self.actor
