# Reads an access log, prints its server errors, and names any address that keeps failing to log in.
#   wishbone debug --config bootstrap/demo/demo.yaml
modules:
  read:
    module: input.file
    protocol: json
    arguments:
      path: ${LOG:-bootstrap/demo/access.jsonl}

  sort:
    module: flow.queueselect
    arguments:
      templates:
        - name: server errors
          queue: "{{ 'broken' if data.status >= 500 }}"
        - name: failed logins
          queue: "{{ 'refused' if data.path == '/login' and data.status == 401 }}"

  # Without a value, each address is counted apart. Its third failure in a minute passes.
  repeated:
    module: flow.count
    arguments:
      conditions:
        data.client: {occurrence: 3, window: 1 minute, action: pass}

  explain:
    module: ./explain.py:explain

  print:
    module: output.stdout
    arguments:
      selection: data

routingtable:
  - read.outbox     -> sort.inbox
  - sort.broken     -> explain.inbox
  - sort.refused    -> repeated.inbox
  - repeated.outbox -> explain.inbox
  - explain.outbox  -> print.inbox
