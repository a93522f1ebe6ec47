tests:
  - name: a failed build is told once a day
    steps:
      - send: listen.builds
        data:
          - {repository: shop, build: 1, conclusion: success}
          - &failed {repository: shop, build: 2, conclusion: failure}
          - *failed
      - {expect: chat, data: [text: Build 2 of shop failed.]}
      - advance: 25 hours
      - {send: listen.builds, data: [*failed]}
      - {expect: chat, data: [text: Build 2 of shop failed.]}
