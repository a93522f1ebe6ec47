# The main job's steps with the modules that Wishbone 3 has without add-ons. Both versions run this file.
protocols:
  as_json: {protocol: wishbone.protocol.encode.json}

modules:
  make:
    module: wishbone.module.input.generator
    arguments:
      interval: 0
      payload: {id: 7, host: web-01, path: /api/items/7, status: 200, seconds: 0.25, message: served from the cache}
  label:
    module: wishbone.module.process.modify
    arguments:
      expressions:
        - set: [prod, data.env]
  sort:
    module: wishbone.module.flow.queueselect
    arguments:
      templates:
        - name: by_status
          queue: "{{ 'error' if data.status >= 500 else 'ok' }}"
          payload: {}
  print:
    module: wishbone.module.output.stdout
    protocol: as_json
    arguments: {selection: data}

routingtable:
  - make.outbox  -> label.inbox
  - label.outbox -> sort.inbox
  - sort.ok      -> print.inbox
