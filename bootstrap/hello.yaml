# The smallest pipeline: three greetings, a tenth of a second apart.
modules:
  greet:
    module: input.generator
    arguments:
      payload: "Hello at {{ strftime(epoch(), 'HH:mm:ss') }}"
      interval: 0.1
      count: 3

  print:
    module: output.stdout
    arguments:
      selection: data

routingtable:
  - greet.outbox -> print.inbox
