tests:
  - name: a file that arrives is read
    steps:
      - {send: watch.outbox, data: [path: drop/a.csv]}
      - {expect: rows.inbox, data: [path: drop/a.csv]}

  - name: a file's rows are stored
    steps:
      - {send: rows.outbox, data: [{id: 1, customer: Depot, amount: 2.5}]}
      - {expect: store, data: [{id: 1, customer: Depot, amount: 2.5}]}
