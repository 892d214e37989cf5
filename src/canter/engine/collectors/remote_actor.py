"""What Ray runs for a remote collector. It imports JAX only after the parcel has set that up."""

from typing import Any

from canter.core.errors import CanterError
from canter.envs.workers import portable
from canter.system.ray_cluster import Payload


class RemoteActor:
    """Errors come back as values, since Ray would wrap them beyond recognition."""

    def __init__(self, payload: Payload):
        self._payload = payload
        self._share: Any = None

    def warm_up(self, weights: list[Any], key: Any) -> CanterError | None:
        if self._share is None:
            try:
                self._share = self._payload.opened()()
                self._share.warm_up(weights, key)
            except Exception as error:
                self._share = None
                return portable(error)
        return None

    def collect(self, weights: list[Any], key: Any, rule: Any) -> Any:
        if (refusal := self.warm_up(weights, key)) is not None:
            return refusal
        try:
            return self._share.collect(weights, key, rule)
        except CanterError as error:
            return portable(error)
