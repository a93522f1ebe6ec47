environment: {SILENCE: 60}
tests:
  - name: silence for 61 seconds raises one alarm, and a report ends it
    steps:
      - advance: 59
      - {expect: mail, data: []}
      - advance: 2
      - {expect: mail, data: [backup has gone silent]}
      - advance: 1 hour
      - {expect: mail, data: []}
      - {send: listen.outbox, events: [{tmp.listen.query.job: backup}]}
      - {expect: mail, data: [backup is back]}
