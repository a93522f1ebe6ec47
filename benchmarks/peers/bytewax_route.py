"""The main job in Bytewax, with orjson and batches of 1,000."""

import os
from pathlib import Path

import bytewax.operators as op
import orjson
from bytewax.connectors.files import FileSink, FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import run_main


def labelled(lines):
    records = [orjson.loads(line) for line in lines]
    for record in records:
        record["env"] = "prod"
    return records


def encoded(records):
    return [("all", orjson.dumps(record).decode()) for record in records]


flow = Dataflow("route")
lines = op.input("read", flow, FileSource(os.environ["IN"], batch_size=1000))
records = op.flat_map_batch("label", lines, labelled)
errors = op.branch("is_error", records, lambda record: record["status"] >= 500)
warnings = op.branch("is_warning", errors.falses, lambda record: record["status"] >= 400)
for name, stream in ("error", errors.trues), ("warning", warnings.trues), ("ok", warnings.falses):
    sink = FileSink(Path(os.environ["OUT"], f"{name}.jsonl"))
    op.output(f"write_{name}", op.flat_map_batch(f"encode_{name}", stream, encoded), sink)
run_main(flow)
