from airflow_provider_mesh import MeshDag

dag = MeshDag(dag_id="shop", project="shop")
