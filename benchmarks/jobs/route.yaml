# The main job: add a field to each JSON line, and sort the lines into three files by status.
modules:
  read:
    module: input.file
    protocol: json
    arguments:
      path: ${IN}

  label:
    module: process.modify
    arguments:
      expressions:
        - set: [prod, data.env]

  sort:
    module: flow.queueselect
    arguments:
      templates:
        - name: by_status
          queue: "{{ 'error' if data.status >= 500 else 'warning' if data.status >= 400 else 'ok' }}"

  errors:
    module: output.file
    protocol: json
    arguments:
      path: ${OUT}/error.jsonl

  warnings:
    module: output.file
    protocol: json
    arguments:
      path: ${OUT}/warning.jsonl

  rest:
    module: output.file
    protocol: json
    arguments:
      path: ${OUT}/ok.jsonl

routingtable:
  - read.outbox  -> label.inbox
  - label.outbox -> sort.inbox
  - sort.error   -> errors.inbox
  - sort.warning -> warnings.inbox
  - sort.ok      -> rest.inbox
