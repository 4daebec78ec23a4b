from contextlib import closing

import pytest

from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.render.seeds import seed_query
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from tests.project.support import CONFIG, build, columns, load, rows

TYPED = "columns (id INT, note TEXT)"


def files(content, properties="", settings=""):
    text = f"MODEL (name s.a, kind SEED (path '$root/seeds/a.csv', csv_settings ({settings})), {properties});"
    return CONFIG | {"models/a.sql": text, "seeds/a.csv": content}


def read(folder, *arguments):
    project = load(folder, files(*arguments))
    project.require_sound()
    with closing(IN_MEMORY.open(folder)) as warehouse, seed_query(project.models["s.a"], project.files) as query:
        return warehouse.fetch(query)


@pytest.mark.parametrize(
    ("content", "properties", "settings", "expected"),
    [
        pytest.param("\ufeffid,note\r\n1,é\r\n".encode(), TYPED, "", [(1, "é")], id="BOM and CRLF"),
        pytest.param(b"id;note\n1;a,b\n", TYPED, "", [(1, "a,b")], id="semicolons"),
        pytest.param(b"sep=;\nid;note\n1;a\n", TYPED, "", [(1, "a")], id="Excel's sep line"),
        pytest.param(b"\nid,note,\n,,\n1,a,\n  \n\n", TYPED, "", [(1, "a")], id="empty rows and columns"),
        pytest.param(b'id,note\n1,"a\n""b"""', TYPED, "", [(1, 'a\n"b"')], id="quoted newline"),
        pytest.param(b"note,ID\nNA,NA\n,2.0", TYPED, "", [(None, "NA"), (2, None)], id="NA is text only in text"),
        pytest.param(b"id,note\n1", TYPED, "", [(1, None)], id="short row"),
        pytest.param(b"a,b,c,d\n1,1.5,true,007", "", "", [(1, 1.5, True, "007")], id="guessed types"),
        pytest.param(b"id|note\n1|\xe9", TYPED, "delimiter = '|', encoding = 'latin-1'", [(1, "é")], id="settings"),
    ],
)
def test_reads(tmp_path, content, properties, settings, expected):
    assert read(tmp_path, content, properties, settings) == expected


@pytest.mark.parametrize(
    ("content", "properties", "error"),
    [
        (b"id,note\n1,a\nTotal,b", TYPED, "seeds/a.csv:3: 'Total' in column id is not INT"),
        (b"id,note\n1.5,a", TYPED, "seeds/a.csv:2: '1.5' in column id is not INT"),
        (b"day\n2024-01-01\n01/02/24", "columns (day DATE)", "seeds/a.csv:3: '01/02/24' in column day is not DATE"),
        (b"x;y\n1,5;2", "columns (x DOUBLE)", "seeds/a.csv:2: '1,5' in column x is not DOUBLE"),
        (b"id,note\n1,a\n2,b,c", TYPED, "seeds/a.csv:3: "),
        (b"id,nite\n1,a", TYPED, "seeds/a.csv:1: the declared column 'note' is not in the header"),
        (b"id,ID\n1,2", "", "seeds/a.csv:1: two columns are named 'id'"),
        (b"", "", "seeds/a.csv:1: the seed is empty"),
        (b"id,note\n1,\xe9", TYPED, "seeds/a.csv:2: the file's encoding is not UTF-8"),
    ],
)
def test_refuses(tmp_path, content, properties, error):
    with pytest.raises(MeshError) as raised, row_values.shown():
        read(tmp_path, content, properties)
    assert str(raised.value).startswith(error)


def test_a_declared_type_wins_over_any_guess(tmp_path):
    player = build(tmp_path, files(b"Code\n06503545\n000\n", "columns (Code TEXT)"))
    assert (columns(player, "s.a"), rows(player, "FROM s.a")) == (["code"], [("06503545",), ("000",)])
