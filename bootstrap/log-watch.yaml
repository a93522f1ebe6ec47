# Follows an application's log. Errors are archived with their stack traces, and an address
# that fails to log in ten times in a minute raises an alarm.
#   LOG=/var/log/app.log wishbone start --config log-watch.yaml
name: log-watch

modules:
  tail:
    module: input.file
    arguments:
      path: ${LOG}
      follow: true

  # A record starts with a date; any other line belongs to the record before it.
  records:
    module: process.multiline
    arguments:
      start: '^\d{4}-\d\d-\d\d'

  parse:
    module: process.parse
    arguments:
      regex:
        - '^(?P<time>\S+) (?P<level>\w+) (?P<message>login failed for \S+ from (?P<address>\S+))$'
        - '(?s)^(?P<time>\S+) (?P<level>\w+) (?P<message>.*)'
      types: {time: timestamp}

  sort:
    module: flow.queueselect
    arguments:
      templates:
        - queue: "{{ 'errors' if data.level == 'ERROR' }}"
        - queue: "{{ 'logins' if data.address }}"

  archive:
    module: output.file
    protocol: json
    arguments:
      path: errors.jsonl
      max_size: 100 MB

  # Without a value, each address is counted apart.
  repeated:
    module: flow.count
    arguments:
      conditions:
        data.address: {occurrence: 10, window: 1 minute, action: pass}

  # The eleventh failure is no news.
  quiet:
    module: flow.throttle
    arguments: {key: data.address, window: 1 hour, excess: drop}

  alarm:
    module: output.stdout
    arguments:
      payload: "{{ data.address }} is guessing passwords"

routingtable:
  - tail.outbox     -> records.inbox
  - records.outbox  -> parse.inbox
  - parse.outbox    -> sort.inbox
  - sort.errors     -> archive.inbox
  - sort.logins     -> repeated.inbox
  - repeated.outbox -> quiet.inbox
  - quiet.outbox    -> alarm.inbox
