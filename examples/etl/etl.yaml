# Reads names of CSV files from stdin, and loads each: ls *.csv | wishbone debug --config etl.yaml
modules:
  names: {module: input.stdin}
  load: {module: ./etl.py:flow}
  rejected:
    module: output.file
    protocol: json
    arguments: {path: rejected.jsonl}

routingtable:
  - names.outbox  -> load.inbox
  - load.rejected -> rejected.inbox
