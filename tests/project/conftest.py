import pytest

from tests.project.support import build


@pytest.fixture(scope="module")
def built(request, tmp_path_factory):
    """The module's `FILES`, built once for the tests that only read."""
    folder = tmp_path_factory.mktemp("project")
    return build(folder, request.module.FILES, env={"SQLMESH_HOME": folder / "nobody"})
