"""Django's admin and Debian's Roundcube, each on loopback behind the lab's host name."""

import http.client
import logging
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.support.mail_servers import reserve_port
from tests.support.stack import SYSTEM_PATH, eventually

PHP, ROUNDCUBE = shutil.which("php", path=SYSTEM_PATH), Path("/var/lib/roundcube")


@contextmanager
def _behind(lab, command_for, **options):
    """Does what a reverse proxy would."""
    with reserve_port() as reserved:
        port = reserved.getsockname()[1]

    def forward(environ, start_response):
        headers = {key[5:].replace("_", "-"): value for key, value in environ.items() if key.startswith("HTTP_")}
        headers |= {"Content-Type": environ.get("CONTENT_TYPE", ""), "X-Forwarded-Proto": "https"}
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(environ["REQUEST_METHOD"], environ["RAW_URI"], body, headers)
            reply = connection.getresponse()
            kept = [each for each in reply.getheaders() if each[0].lower() not in ("connection", "transfer-encoding")]
            start_response(f"{reply.status} {reply.reason}", kept)
            return [reply.read()]

    def answers():
        assert server.poll() is None, "it did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command_for(f"127.0.0.1:{port}"), **quiet, **options) as server:
        try:
            eventually(answers)
            with lab.serving(forward):
                yield
        finally:
            server.kill()


@contextmanager
def django_admin(lab, folder, user, password):
    """Gives a function that queries its database."""
    environment = {"DJANGO_SETTINGS_MODULE": "admin_site", "DJANGO_SUPERUSER_PASSWORD": password}
    shutil.copy(Path(__file__).with_name("admin_site.py"), folder)
    manage, options = [sys.executable, "-m", "django"], {"cwd": folder, "env": environment}
    for command in (["migrate"], ["createsuperuser", "--noinput", f"--username={user}", "--email="]):
        subprocess.run([*manage, *command], check=True, capture_output=True, **options)
    with (
        _behind(lab, lambda address: [*manage, "runserver", "--noreload", address], **options),
        closing(sqlite3.connect(folder / "admin.db")) as database,
    ):
        yield lambda query: database.execute(query).fetchall()


@contextmanager
def roundcube(lab, folder, mail_servers):
    with closing(sqlite3.connect(folder / "roundcube.db")) as database:
        database.executescript("PRAGMA synchronous=OFF;" + (ROUNDCUBE / "SQL/sqlite.initial.sql").read_text())
    settings = {
        "db_dsnw": f"sqlite:///{folder}/roundcube.db",
        "imap_host": f"127.0.0.1:{mail_servers.ports[143]}",
        "smtp_host": f"127.0.0.1:{mail_servers.ports[25]}",
        "des_key": "made-up-key-of-24-bytes!",
        "temp_dir": folder,
        "log_dir": folder,
        "use_https": "1",
    }
    lines = "".join(f"$config['{name}'] = '{value}';\n" for name, value in settings.items())
    (folder / "config.inc.php").write_text(f"<?php\n{lines}")
    for name in ("defaults.inc.php", "mimetypes.php"):
        shutil.copy(ROUNDCUBE / "config" / name, folder)
    environment = {"ROUNDCUBE_CONFIG_DIR": str(folder)}
    with _behind(lab, lambda address: [PHP, "-S", address, "-t", ROUNDCUBE], env=environment):
        yield
