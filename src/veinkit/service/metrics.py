"""Request counts and durations, for Prometheus."""

import os
import time

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veinkit.gallery.results import Status


class ServiceMetrics:
    """The metrics of one worker, labeled with its process id."""

    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._request_seconds = prometheus.Histogram(
            "veinkit_request_seconds",
            "Time until the response starts.",
            ("worker", "route", "status"),
            registry=self._registry,
        )
        self._finger_count = prometheus.Gauge("veinkit_fingers", "Enrolled fingers.", registry=self._registry)
        self._threshold = prometheus.Gauge(
            "veinkit_threshold", "Score threshold for one comparison.", registry=self._registry
        )
        self._identify_threshold = prometheus.Gauge(
            "veinkit_identify_threshold", "Score threshold of a search.", registry=self._registry
        )
        self._dirty_sensor_count = prometheus.Gauge(
            "veinkit_dirty_sensors", "Sensors whose glass needs cleaning.", registry=self._registry
        )
        self._is_sensor_dirty = prometheus.Gauge(
            "veinkit_sensor_dirty",
            "1 for each sensor that needs cleaning.",
            ("sensor",),
            registry=self._registry,
        )

    def instrument_app(self, app: ASGIApp) -> ASGIApp:
        """Return `app` wrapped in a middleware that records the duration of every request."""

        async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
            start_time = time.perf_counter()

            async def record_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    # The label is the route's name, because the path may contain a subject's name.
                    route_name = getattr(scope.get("route"), "name", "none")
                    histogram = self._request_seconds.labels(os.getpid(), route_name, message["status"])
                    histogram.observe(time.perf_counter() - start_time)
                await send(message)

            await app(scope, receive, record_and_send)

        return handle_request

    def render_text(self, status: Status) -> bytes:
        """Return all metrics in Prometheus's text format, with the gauges taken from `status`."""
        self._finger_count.set(status.fingers)
        self._threshold.set(status.threshold)
        self._identify_threshold.set(status.identify_threshold)
        self._dirty_sensor_count.set(len(status.dirty_sensors))
        self._is_sensor_dirty.clear()
        for sensor_name in status.dirty_sensors:
            self._is_sensor_dirty.labels(sensor_name).set(1)
        return prometheus.generate_latest(self._registry)
