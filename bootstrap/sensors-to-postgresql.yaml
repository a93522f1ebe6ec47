# Stores readings such as {"time": "2027-01-02T09:00:00Z", "value": 21.5} from the topics sensors/<name>.
#   MQTT_URL=mqtt://localhost DATABASE_URL=postgresql://... wishbone start --config sensors-to-postgresql.yaml
name: sensors-to-postgresql

modules:
  sensors:
    module: input.mqtt
    protocol: json
    arguments:
      url: ${MQTT_URL}
      topics: sensors/+

  # While the database is down, readings wait in the journal. The key makes one that comes twice harmless.
  store:
    module: output.sql
    arguments:
      url: ${DATABASE_URL}
      setup:
        - CREATE TABLE IF NOT EXISTS readings (sensor text, time timestamptz, value float8, PRIMARY KEY (sensor, time))
      table: readings
      columns:
        sensor: "{{ tmp.sensors.topic.split('/')[1] }}"
        time: "{{ data.time }}"
        value: "{{ data.value }}"
      key: [sensor, time]

routingtable:
  - sensors.outbox -> store.inbox
