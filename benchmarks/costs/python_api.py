"""Users' own code. It may change its data and then fail, so its bare loop takes one private copy too."""

from costs.cases import case, chain_of, custom, private, step
from costs.shapes import LINES, SMALL
from wishbone import Flow, ProcessModule, Router


def enrich(data):
    data["is_large"] = data["total"] > 250
    return data


def shout(line):
    return line.upper()


def labels(data):
    yield from data["labels"]


class Enrich(ProcessModule):
    def consume(self, event):
        event.set("data.is_large", event.get("data.total") > 250)
        self.outbox.send(event)


class Sort(ProcessModule):
    def consume(self, event):
        if event.get("data.customer.since") > 2010:
            self.outbox.send(event)


class EnrichAll(ProcessModule):
    def consume_batch(self, batch):
        self.outbox.send_batch(batch.map(lambda data: {**data, "is_large": data["total"] > 250}))


@case("a function", step(enrich))
@case("a Flow as a module", step(Flow().then(enrich)))
@case("consume, with get and set", step(Enrich))
def _(items):
    for item in items:
        yield enrich(private(item))


@case("a function of text", step(shout), on=LINES)
def _(lines):
    for line in lines:
        yield shout(line)


@case("a generator", step(labels))
def _(items):
    for item in items:
        yield from labels(private(item))


@case("consume, that only reads", step(Sort))
def _(items):
    for item in items:
        if item["customer"]["since"] > 2010:
            yield item


@case("consume_batch", step(EnrichAll))
def _(items):
    for item in items:
        yield {**item, "is_large": item["total"] > 250}


for _name, _at_once in ("one at a time", 1), ("a thousand at a time", 1000):

    def _sending(items, at_once=_at_once):
        def make(_source, sink):
            router = Router(chain_of([sink]), loglevel=4)

            def run():
                with router:
                    for at in range(0, len(items), at_once):
                        router.send("m0.inbox", *items[at : at + at_once])

            return run

        return make

    @custom(f"Router.send, {_name}", _sending, on=SMALL)
    def _(items):
        for item in items:
            yield private(item)
