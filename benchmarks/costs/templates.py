import hashlib
import json
from datetime import UTC, datetime

from data import WORK

from costs.cases import case, source, step
from costs.shapes import RECORDS, SMALL


def template(name, text, on=RECORDS[::2]):
    return case(f"process.template: {name}", step("process.template", templates={"data": text}), on=on)


@template("one field", "{{ data.customer.name }}")
def _(items):
    for item in items:
        yield item["customer"]["name"]


@template("a structure in the event", "{{ data.items }}", on=RECORDS)
def _(items):
    for item in items:
        yield item["items"]


@template("one expression", "{{ data.total * 1.2 if data.status == 200 else 0 }}")
def _(items):
    for item in items:
        yield item["total"] * 1.2 if item["status"] == 200 else 0


@template("mixed text", "{{ data.shop }} answered {{ data.status }} to {{ data.customer.name }}")
def _(items):
    for item in items:
        yield f"{item['shop']} answered {item['status']} to {item['customer']['name']}"


@template(
    "filters", "{{ data.note | upper | replace(' ', '_') }} {{ data.total | round(1) }} {{ data.labels | join(',') }}"
)
def _(items):
    for item in items:
        yield f"{item['note'].upper().replace(' ', '_')} {round(item['total'], 1)} {','.join(item['labels'])}"


@template("default", "{{ data.coupon.code | default('none') }}")
def _(items):
    for item in items:
        yield item.get("coupon", {}).get("code", "none")


@template("methods and positions", "{{ data.note.split(' ')[0] ~ data.labels[1][:3] }}")
def _(items):
    for item in items:
        yield item["note"].split(" ")[0] + item["labels"][1][:3]


@template(
    "loop",
    "{% for one in data.items %}{% if one.count %}{{ one.sku }} x {{ one.count }}; {% endif %}{% endfor %}",
    on=RECORDS,
)
def _(items):
    for item in items:
        yield "".join([f"{one['sku']} x {one['count']}; " for one in item["items"] if one["count"]])


@template("filters over a list", "{{ data.items | map(attribute='count') | sum }}", on=RECORDS)
def _(items):
    for item in items:
        yield sum(one["count"] for one in item["items"])


@template("structure", {"text": "order {{ data.id }}", "sum": "{{ data.total }}", "to": ["ops", "{{ data.shop }}"]})
def _(items):
    for item in items:
        yield {"text": f"order {item['id']}", "sum": item["total"], "to": ["ops", item["shop"]]}


@template("strftime", "{{ strftime(data.id * 1000, 'YYYY-MM-DD HH:mm:ss') }}", on=SMALL)
def _(items):
    for item in items:
        yield datetime.fromtimestamp(item["id"] * 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")


@template("hash and to_json", "{{ data.customer | to_json | hash }}")
def _(items):
    for item in items:
        yield hashlib.sha256(json.dumps(item["customer"]).encode()).hexdigest()


WORK.mkdir(exist_ok=True)
(WORK / "letter.txt").write_text("Dear {{ data.customer.name }}, {{ data.shop }} charged {{ data.total }}.")


@case("process.template: a file", step("process.template", filename=str(WORK / "letter.txt")), on=RECORDS[::2])
def _(items):
    for item in items:
        yield f"Dear {item['customer']['name']}, {item['shop']} charged {item['total']}."


@source(
    "input.generator",
    lambda items: [step("input.generator", payload="n{{ 1 + 1 }}", interval=0, count=len(items))],
    on=SMALL,
)
def _(items):
    for _item in items:
        yield f"n{1 + 1}"
