# Takes signed webhooks about failed builds, and tells a chat channel once for each build.
#   WEBHOOK_SECRET=... CHAT_URL=https://... wishbone start --config webhook-to-alert.yaml
name: webhook-to-alert

modules:
  # The sender gets its 200 once the event is on disk, so a chat outage costs it nothing.
  listen:
    module: input.http
    protocol: json
    arguments:
      port: ${PORT:-19283}
      auth:
        /builds: {hmac_secret: "${WEBHOOK_SECRET}"}

  failures:
    module: flow.filter
    arguments:
      when: "{{ data.conclusion == 'failure' }}"

  # Senders deliver again when in doubt.
  once:
    module: flow.dedupe
    arguments:
      key: "{{ [data.repository, data.build] }}"
      window: 1 day

  chat:
    module: output.http
    arguments:
      url: ${CHAT_URL}
      payload:
        text: "Build {{ data.build }} of {{ data.repository }} failed."

routingtable:
  - listen.builds   -> failures.inbox
  - failures.outbox -> once.inbox
  - once.outbox     -> chat.inbox
