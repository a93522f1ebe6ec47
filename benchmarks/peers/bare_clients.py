"""Bare batched loops on each client library: `bare_clients.py NAME URL PLACE FILE COUNT`.

Writers send the lines of FILE and wait for the server's confirmation; readers decode COUNT
messages and acknowledge them.
"""

import sys
from itertools import islice
from urllib.parse import urlsplit

import msgspec

BATCH = 1000
decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
name, url, place, path, count = *sys.argv[1:5], int(sys.argv[5])


def batches():
    with open(path, "rb") as file:
        while lines := list(islice(file, BATCH)):
            yield [decode(line) for line in lines]


def output_redis():
    import redis

    client = redis.Redis.from_url(url, protocol=2)
    for records in batches():
        pipeline = client.pipeline(transaction=False)
        for record in records:
            pipeline.xadd(place, {"data": encode(record)})
        pipeline.execute()


def input_redis():
    import redis

    client, left = redis.Redis.from_url(url, protocol=2), count
    client.xgroup_create(place, "bare", 0)
    while left:
        [(_, entries)] = client.xreadgroup("bare", "one", {place: ">"}, BATCH)
        left -= len([decode(fields[b"data"]) for _, fields in entries])
        client.xack(place, "bare", *(entry_id for entry_id, _ in entries))


def amqp_channel():
    import amqp

    connection = amqp.Connection(urlsplit(url).netloc.rpartition("@")[2])
    connection.connect()
    channel = connection.channel()
    channel.queue_declare(place, durable=True, auto_delete=False)
    return amqp, connection, channel


def output_amqp():
    amqp, connection, channel = amqp_channel()
    confirmed, sent = [0], 0
    channel.confirm_select()
    channel.events["basic_ack"].add(lambda number, _: confirmed.append(number))
    for records in batches():
        for record in records:
            channel.basic_publish(amqp.Message(encode(record), delivery_mode=2), "", place)
        sent += len(records)
        while confirmed[-1] < sent:
            connection.drain_events()
    connection.close()


def input_amqp():
    _, connection, channel = amqp_channel()
    tags = [0]

    def on_message(message):
        decode(message.body)
        tags[0] = message.delivery_tag
        if not tags[0] % BATCH or tags[0] == count:
            channel.basic_ack(tags[0], multiple=True)

    channel.basic_qos(0, 2 * BATCH, False)
    channel.basic_consume(place, callback=on_message)
    while tags[0] < count:
        connection.drain_events()
    connection.close()


def mqtt_client(client_id):
    import paho.mqtt.client as paho

    client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id)
    client.max_inflight_messages_set(0)
    client.connect(urlsplit(url).hostname, urlsplit(url).port)
    return client


def output_mqtt():
    client = mqtt_client("")
    for records in batches():
        sent = [client.publish(place, encode(record), 1) for record in records]
        while not sent[-1].is_published():
            client.loop(1)


def input_mqtt():
    client, got = mqtt_client(place), []
    client.on_message = lambda _client, _data, message: got.append(bool(decode(message.payload)))
    while len(got) < count:
        client.loop(1)
    client.disconnect()


def sql_connection():
    import sqlalchemy

    return sqlalchemy, sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:")).connect()


def output_sql():
    sqlalchemy, connection = sql_connection()
    for records in batches():
        connection.execute(sqlalchemy.insert(sqlalchemy.table(place, *map(sqlalchemy.column, records[0]))), records)
        connection.commit()


def input_sql():
    sqlalchemy, connection = sql_connection()
    page, last = sqlalchemy.text(f"SELECT * FROM {place} WHERE id > :last ORDER BY id LIMIT {BATCH}"), -1
    while rows := [dict(row) for row in connection.execute(page, {"last": last}).mappings()]:
        last = rows[-1]["id"]


def process_sql():
    sqlalchemy, connection = sql_connection()
    query = sqlalchemy.text(f"SELECT host FROM {place} WHERE id = :id")
    for records in batches():
        for record in records:
            record["found"] = [dict(row) for row in connection.execute(query, {"id": record["id"]}).mappings()]
        connection.commit()


globals()[name.replace(".", "_")]()
