import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tokenloom.pipeline.all_fields import records_of
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Skips
from tokenloom.pipeline.readers.options import Options

ROWS = [{"question": "Which, of two, flies?", "answer": "Kites"}, {"question": "Who", "answer": ""}]
CELLS = [list(row.values()) for row in ROWS]
FILES = {
    "a.jsonl": "\n".join(map(json.dumps, ROWS)),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "a.json": json.dumps(ROWS, indent=1),
    "a.csv": '"Which, of two, flies?",Kites\n\nWho,\n',
    "semicolons.csv": "Which, of two, flies?;Kites\r\nWho;\r\n",
    "a.tsv": "Which, of two, flies?\tKites\nWho\t\n",
    "a.parquet": None,
}


def cells(path, **options):
    batches = records_of(Listing.of([str(path)]), Options(**options), Skips())
    return [list(fields.values()) for batch in batches for fields in batch.fields]


@pytest.mark.parametrize("name", FILES)
def test_records_need_no_text_field(tmp_path, name):
    if FILES[name]:
        (tmp_path / name).write_text(FILES[name])
    else:
        pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    assert cells(tmp_path / name) == cells(tmp_path) == CELLS


def test_a_header_is_a_row_unless_it_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\n" + FILES["a.csv"])
    assert cells(tmp_path) == [["question", "answer"], *CELLS]
    assert cells(tmp_path, header_line=1) == CELLS
