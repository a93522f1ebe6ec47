tests:
  - name: a greeting is printed as it is
    steps:
      - {send: greet.outbox, data: [Hello]}
      - {expect: print, data: [Hello]}
