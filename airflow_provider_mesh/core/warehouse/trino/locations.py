"""Where each new schema keeps its files. A metastore without a default place, such as Glue, has to be told."""

import re
from collections.abc import Mapping

from airflow_provider_mesh.core.common.yaml import Section

_SCHEMA, _CATALOG = "@{schema_name}", "@{catalog_name}"


def read_locations(section: Section) -> dict[str, str]:
    """Reads and checks `schema_location_mapping`."""
    for pattern, location in section.items():
        try:
            re.compile(pattern)
        except re.error as error:
            raise location.error(f"the key is not a regular expression: {error}.") from None
        if _SCHEMA not in location.read(str):
            raise location.error(f"each schema needs a folder of its own. Put {_SCHEMA} in the location.")
    return {pattern: location.value for pattern, location in section.items()}


def location_of(locations: Mapping[str, str], catalog: str, schema: str) -> str | None:
    """Returns the location under the first pattern that matches the start of `schema` or of `catalog.schema`.

    >>> location_of({"raw$": "s3://raw/@{schema_name}", "lake[.]": "s3://@{catalog_name}/@{schema_name}"}, "lake", "s")
    's3://lake/s'
    """
    for pattern, location in locations.items():
        if re.match(pattern, schema) or re.match(pattern, f"{catalog}.{schema}"):
            return location.replace(_SCHEMA, schema).replace(_CATALOG, catalog)
    return None
