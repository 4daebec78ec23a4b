"""The Models page's routes. They only read: the page starts runs through Airflow's own API."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.plugin import dags, page


class _UncachedFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """Has browsers revalidate each file, so that an upgrade never mixes old modules with new."""
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


app = FastAPI(openapi_url=None)
app.mount("/static", _UncachedFiles(directory=Path(__file__).parent / "static"))


class _Access:
    def __init__(self, user: GetUserDep) -> None:
        self._user = user

    def may_read(self, dag_id: str) -> bool:
        """Tells whether the user may see the DAG, its code and its XComs, all of which the page draws on."""
        return all(self._may("GET", entity, dag_id) for entity in (None, DagAccessEntity.CODE, DagAccessEntity.XCOM))

    def may_run(self, dag_id: str) -> bool:
        """Tells whether the user may trigger the DAG."""
        return self._may("POST", DagAccessEntity.RUN, dag_id)

    def _may(self, method: Any, entity: DagAccessEntity | None, dag_id: str) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(
            method=method, access_entity=entity, details=details, user=self._user
        )


Access = Annotated[_Access, Depends()]


def _readable_page(dag_id: str, access: Access, group: str = "") -> page.ProjectPage:
    if not access.may_read(dag_id):
        raise HTTPException(403, "You have no access to this DAG.")
    if not (found := page.find(dag_id, group or None, dags.parsed_files(dag_id, group or None))):
        raise HTTPException(404, "This DAG has published no models.")
    return found


ReadablePage = Annotated[page.ProjectPage, Depends(_readable_page)]


@app.exception_handler(MeshError)
def explain(_: Request, error: MeshError) -> Response:
    """Answers a `MeshError` with its message and status 400."""
    return _json({"detail": str(error)}, 400)


@app.get("/projects")
def projects(access: Access) -> Response:
    """Lists the projects that the user may see."""
    indexes = page.indexes()
    existing = dags.existing({index.dag_id for index in indexes})
    return _json(
        [
            {"dag_id": index.dag_id, "group": index.group_id or "", "may_run": access.may_run(index.dag_id)}
            for index in indexes
            if index.dag_id in existing and access.may_read(index.dag_id)
        ]
    )


@app.get("/dags/{dag_id}/models")
def models(found: ReadablePage, known: str = "") -> Response:
    """Lists a project's models, or answers 204 if `known` is the stamp of an earlier answer that still holds."""
    return Response(status_code=204) if known == found.stamp else _json(found.models())


@app.get("/dags/{dag_id}/model")
def model(found: ReadablePage, name: str) -> Response:
    """Describes one model."""
    return _json(found.model(name))


@app.get("/dags/{dag_id}/preview")
def preview(found: ReadablePage, name: str, start: str, end: str) -> Response:
    """Tells what a restatement of the model from `start` to `end` would rebuild."""
    return _json(found.preview(name, start, end))


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, {"Cache-Control": "no-store"}, "application/json")
