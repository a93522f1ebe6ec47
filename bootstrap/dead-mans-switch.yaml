# Mails when a job stops reporting, and when it is back. Each job ends with:
#   curl 'http://localhost:19283/?job=backup'
name: dead-mans-switch

modules:
  listen:
    module: input.http
    arguments:
      port: ${PORT:-19283}
      methods: [GET, POST]

  watch:
    module: flow.fresh
    arguments:
      key: tmp.listen.query.job
      # These must report even if they never have; any other job is watched from its first report.
      expect: [backup]
      timeout: ${SILENCE:-25 hours}
      repeat_interval: 1 day
      timeout_payload: "{{ tmp.watch.key }} has gone silent"
      recovery_payload: "{{ tmp.watch.key }} is back"

  mail:
    module: output.mail
    arguments:
      address: ${SMTP_HOST:-localhost}
      port: ${SMTP_PORT:-587}
      security: ${SMTP_SECURITY:-starttls}
      sender: wishbone@example.com
      to: ${MAIL_TO:-ops@example.com}
      subject: "{{ data }}"

routingtable:
  - listen.outbox -> watch.inbox
  - watch.timeout -> mail.inbox
