"""Registers the timetable and the Models page. Airflow imports this in every process, so it stays light."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin

from airflow_provider_mesh.compat import conf
from airflow_provider_mesh.plugin import preload
from airflow_provider_mesh.timetable import MeshTimetable

# Airflow may be served under a path, and 3.1 cannot load a script from a relative address.
_STATIC = urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/") + "/mesh/static"


class _LazyApp:
    """Imports the page's app at its first request, so that only the API server loads FastAPI."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_provider_mesh.plugin.api import app

        await app(scope, receive, send)


class MeshPlugin(AirflowPlugin):
    """The plugin that Airflow finds through an entry point."""

    name = "mesh"
    timetables = [MeshTimetable]  # noqa: RUF012
    listeners = [preload]  # noqa: RUF012
    fastapi_apps = [{"app": _LazyApp(), "url_prefix": "/mesh", "name": "Models"}]  # noqa: RUF012
    react_apps = [  # noqa: RUF012
        {
            "name": "Models",
            "bundle_url": f"{_STATIC}/main.js",
            "icon": f"{_STATIC}/icon.svg",
            "url_route": "models",
            "destination": "nav",
            "nav_top_level": True,
        }
    ]
