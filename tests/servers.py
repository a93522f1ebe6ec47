"""Private instances of real servers, on loopback, which a test may stop and start."""

import email
import email.policy
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import amqp
import paho.mqtt.client as paho
import pytest
import redis
import sqlalchemy
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support import free_port, wait_until

# What Mosquitto and RabbitMQ take, in bytes.
LARGEST_MESSAGE = 100_000


def program(name, package, *places):
    found = [path for place in places for path in sorted(glob.glob(f"{place}/{name}"))]
    if not (path := found[-1] if found else shutil.which(name)):
        pytest.skip(f"{name} is not installed; on Debian, install {package}")
    return path


class Server:
    # Some servers refuse to run as root, or drop its rights and then cannot write.
    user = "nobody" if os.geteuid() == 0 else None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="wishbone-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.process = None

    def spawn(self, command, **variables):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"} | variables
        with open(self.folder / "output", "a") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                user=self.user,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self):
        if self.process is None:
            self.process = self.launch()
            wait_until(lambda: self.process.poll() is not None or self._answers(), 90)
            assert self.process.poll() is None, (self.folder / "output").read_text()

    def stop(self, number=None):
        if self.process:
            os.killpg(self.process.pid, number or self.stop_signal)
            self.process.wait(60)
            self.process = None
            wait_until(lambda: not self._answers())

    @contextmanager
    def frozen(self):
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def greet(self):
        socket.create_connection(("127.0.0.1", self.port), 5).close()

    def _answers(self):
        with suppress(OSError, redis.RedisError, amqp.AMQPError, sqlalchemy.exc.OperationalError):
            self.greet()
            return True
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(Server):
    def __init__(self, *options):
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(
            port=self.port, host="127.0.0.1", protocol=2, retry=redis.retry.Retry(redis.backoff.NoBackoff(), 1)
        )
        self._options = options or ("--appendonly", "yes", "--appendfsync", "always")

    def launch(self):
        return self.spawn(
            [
                program("redis-server", "redis-server"),
                "--bind",
                "127.0.0.1",
                "--port",
                str(self.port),
                "--save",
                "",
                *self._options,
            ]
        )

    def greet(self):
        self.client.ping()

    def publish(self, name, messages):
        pipeline = self.client.pipeline(transaction=False)
        for message in messages:
            pipeline.xadd(name, {"data": message})
        pipeline.execute()

    def messages(self, name):
        return [fields[b"data"].decode() for _, fields in self.client.xrange(name)]


class Mosquitto(Server):
    def __init__(self):
        super().__init__()
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def launch(self):
        settings = ["allow_anonymous true", "persistence true", "max_queued_messages 0", "set_tcp_nodelay true"]
        settings.append(f"max_packet_size {LARGEST_MESSAGE}")
        (self.folder / "settings").write_text("\n".join([f"listener {self.port} 127.0.0.1", *settings, ""]))
        return self.spawn([program("mosquitto", "mosquitto", "/usr/sbin"), "-c", "settings"])

    def forget(self):
        self.stop()
        (self.folder / "mosquitto.db").unlink(missing_ok=True)
        self.start()

    @contextmanager
    def client(self, name="", **callbacks):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        client.max_inflight_messages_set(0)
        for key, callback in callbacks.items():
            setattr(client, key, callback)
        client.connect("127.0.0.1", self.port)
        yield client
        client.disconnect()

    def publish(self, topic, messages):
        with self.client() as client:
            for message in messages:
                sent = client.publish(topic, message, 1)
                client.loop(0)
            while not sent.is_published():
                client.loop(1)


class RabbitMq(Server):
    def __init__(self, largest_message=LARGEST_MESSAGE):
        super().__init__()
        self._largest_message = largest_message
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self._erlang = {"ERL_EPMD_PORT": str(free_port()), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self._port_mapper = None

    def launch(self):
        server = program("rabbitmq-server", "rabbitmq-server", "/usr/lib/rabbitmq/bin")
        # Left to itself, Erlang would start one that outlives us.
        self._port_mapper = self._port_mapper or self.spawn([program("epmd", "rabbitmq-server")], **self._erlang)
        (self.folder / "plugins").write_text("[].")
        (self.folder / "settings.conf").write_text(f"max_message_size = {self._largest_message}\n")
        settings = {
            "NODENAME": f"test{self.port}@localhost",
            "NODE_IP_ADDRESS": "127.0.0.1",
            "NODE_PORT": self.port,
            "DIST_PORT": free_port(),
            "MNESIA_BASE": self.folder,
            "LOG_BASE": self.folder,
            "CONFIG_FILE": self.folder / "settings.conf",
            "ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false",
        }
        return self.spawn(
            [server], **self._erlang, **{f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        )

    @contextmanager
    def channel(self):
        with closing(amqp.Connection(f"127.0.0.1:{self.port}")) as connection:
            connection.connect()
            yield connection.channel()

    def greet(self):
        with self.channel():
            pass

    def publish(self, queue, messages):
        with self.channel() as channel:
            channel.queue_declare(queue, durable=True, auto_delete=False)
            for message in messages[:-1]:
                channel.basic_publish(amqp.Message(message, delivery_mode=2), "", queue)
            channel.basic_publish_confirm(amqp.Message(messages[-1], delivery_mode=2), "", queue)

    def messages(self, queue):
        """Take what is ready in a queue."""
        with self.channel() as channel:
            bodies = [message.body for message in iter(lambda: channel.basic_get(queue, no_ack=True), None)]
        return [body if isinstance(body, str) else body.decode() for body in bodies]

    def ready(self, queue):
        with self.channel() as channel:
            return channel.queue_declare(queue, durable=True, auto_delete=False).message_count

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        if self._port_mapper:
            self._port_mapper.kill()
            self._port_mapper.wait()
        super().__exit__()


class PostgreSql(Server):
    stop_signal = signal.SIGINT

    def __init__(self):
        super().__init__()
        self.url = f"postgresql://tester:s3cret@127.0.0.1:{self.port}/postgres"

    def launch(self):
        initdb, postgres = (program(name, "postgresql", "/usr/lib/postgresql/*/bin") for name in ("initdb", "postgres"))
        if not (self.folder / "data").exists():
            self.spawn([initdb, "--no-sync", "--auth=trust", "--username=tester", "data"]).wait()
        return self.spawn([postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""])

    def greet(self):
        sql(self.url, "SELECT 1")


def sql(url, *statements):
    """Run statements, and return the rows of the last."""
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        results = [connection.execute(sqlalchemy.text(statement)) for statement in statements]
        return [tuple(row) for row in results[-1]] if results[-1].returns_rows else []


class Smtp:
    """`answers` are given to the next mails instead of taking them."""

    def __init__(self, **options):
        self.port, self.mails, self.answers = free_port(), [], []
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            authenticator=self._check,
            **options,
        )

    def _check(self, _server, _session, _envelope, _mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"me", b"s3cret"), handled=False)

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.answers:
            return self.answers.pop(0)
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
