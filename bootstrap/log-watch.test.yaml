tests:
  - name: an error is archived with its stack trace
    steps:
      - send: tail.outbox
        data: ["2027-01-02T09:00:00Z ERROR boom", "  at main()"]
      - advance: 2
      - {expect: archive, events: [data.message: "boom\n  at main()"]}

  - name: the tenth failed login raises one alarm
    steps:
      - send: tail.outbox
        data: [&login 2027-01-02T09:00:00Z WARN login failed for root from 203.0.113.9, *login, *login, *login]
      - {send: tail.outbox, data: [*login, *login, *login, *login, *login]}
      - advance: 2
      - {expect: alarm, data: []}
      - {send: tail.outbox, data: [*login, *login]}
      - advance: 2
      - {expect: alarm, data: [203.0.113.9 is guessing passwords]}
