tests:
  - name: failed logins count only within a minute
    steps:
      - send: read.outbox
        data: [&refused {time: "09:00:00", client: 198.51.100.7, path: /login, status: 401}, *refused]
      - advance: 61
      - {send: read.outbox, data: [*refused, *refused]}
      - {expect: print, data: []}
      - {send: read.outbox, data: [*refused]}
      - {expect: print, data: ["09:00:00  198.51.100.7 keeps failing to log in"]}
