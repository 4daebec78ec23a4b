"""The loader for SQLMesh projects and for folders of plain SELECTs."""
