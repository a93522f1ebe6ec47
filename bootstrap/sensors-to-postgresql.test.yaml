tests:
  - name: a reading reaches the database with its topic
    steps:
      - send: sensors.outbox
        events: [{data.value: 21.5, tmp.sensors.topic: sensors/attic}]
      - expect: store
        events: [{data.value: 21.5, tmp.sensors.topic: sensors/attic}]
