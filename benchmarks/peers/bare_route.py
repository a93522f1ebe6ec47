"""The main job as a bare loop: no checks, no queues, and no syncing."""

import os

import msgspec


def main():
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    folder = os.environ["OUT"]
    with (
        open(os.environ["IN"], "rb") as lines,
        open(f"{folder}/error.jsonl", "wb") as errors,
        open(f"{folder}/warning.jsonl", "wb") as warnings,
        open(f"{folder}/ok.jsonl", "wb") as rest,
    ):
        for line in lines:
            record = decode(line)
            record["env"] = "prod"
            status = record["status"]
            (errors if status >= 500 else warnings if status >= 400 else rest).write(encode(record) + b"\n")


main()
