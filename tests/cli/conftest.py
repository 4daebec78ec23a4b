from tests.engine.conftest import shop  # noqa: F401
