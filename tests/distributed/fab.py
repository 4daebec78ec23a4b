"""Airflow under a path prefix, with the FAB auth manager, which grants rights for each DAG."""

from demo.client import AirflowError
from tests.airflow.stack import Stack

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"


class FabStack(Stack):
    """Starts with the one user `admin`."""

    prefix = "/data/airflow"

    def __init__(self, folder):
        super().__init__(folder, {"AIRFLOW__CORE__AUTH_MANAGER": FAB, "AIRFLOW__FAB__AUTH_RATE_LIMITED": "False"})

    def migrate(self):
        super().migrate()
        names = ["--firstname", "admin", "--lastname", "admin", "--email", "admin@shop.example"]
        self.cli("users", "create", "--username", "admin", "--role", "Admin", "--password", self.password, *names)

    def add_user(self, user, rights):
        """Creates a user with a role of their own. `rights` are pairs such as `("can_read", "DAG:shop")`."""
        actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in rights]
        self._create("roles", {"name": user, "actions": actions})
        names = {"username": user, "first_name": user, "last_name": user, "email": f"{user}@shop.example"}
        self._create("users", names | {"password": self.password, "roles": [{"name": user}]})

    def _create(self, kind, body):
        if (response := self._http.post(f"/auth/fab/v1/{kind}", json=body)).is_error:
            raise AirflowError(f"FAB answered {response.status_code}: {response.text}")
