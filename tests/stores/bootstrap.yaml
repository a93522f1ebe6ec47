modules:
  read: {module: input.file, protocol: json, arguments: {path: app.log, follow: true}}
  once: {module: flow.acknowledge, arguments: {ack_id: data}}
  write: {module: output.file, protocol: json, arguments: {path: folder/out}}
routingtable:
  - read.outbox -> once.inbox
  - once.outbox -> write.inbox
