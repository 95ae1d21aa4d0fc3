"""Make a study's directory look as release 0.4.0 wrote it."""

import json
from pathlib import Path

import pyarrow.parquet as pq


def remove_file_records(directory: Path, **manifest_updates):
    """Remove the stamps and row counts from the Parquet files and the manifest in `directory`."""
    for path in filter(Path.is_file, list(directory.rglob("*.parquet"))):
        table = pq.read_table(path)
        metadata = dict(table.schema.metadata)
        del metadata[b"relayloop.origin"]
        if b"relayloop" in metadata:
            record = json.loads(metadata[b"relayloop"])
            del record["row_counts"]
            metadata[b"relayloop"] = json.dumps(record)
        pq.write_table(table.replace_schema_metadata(metadata), path)
    manifest_path = directory / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    for key in ("stamped", "row_counts", "csv_sizes", "run_count"):
        manifest.pop(key, None)
    manifest_path.write_text(json.dumps(manifest | manifest_updates))
