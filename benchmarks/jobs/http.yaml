# One JSON event a request, to a file. The answer comes once the event is synced to the journal.
modules:
  listen:
    module: input.http
    protocol: json
    arguments:
      port: ${PORT}

  write:
    module: output.file
    protocol: json
    arguments:
      path: ${OUT}

routingtable:
  - listen.outbox -> write.inbox
