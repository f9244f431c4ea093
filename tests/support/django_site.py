"""Django's admin, as `django-admin startproject` makes it, with some users."""

import contextlib
import socket
import subprocess
import sys

from tests.support.runs import wait_until

_PROGRAM = """
import os, sys
os.environ["DJANGO_SETTINGS_MODULE"] = "site_.settings"
from django.core import management, wsgi
from django.core.servers import basehttp
application = wsgi.get_wsgi_application()
management.call_command("migrate", verbosity=0)
from django.contrib.auth.models import User
from django.contrib.auth.admin import UserAdmin
UserAdmin.list_per_page = 5
port, count, password = sys.argv[1:]
User.objects.create_superuser("keeper", password=password)
names = [f"user{n}" for n in range(int(count))]
User.objects.bulk_create(User(username=name, email=f"{name}@example.org") for name in names)
from django.contrib.staticfiles.handlers import StaticFilesHandler
basehttp.run("127.0.0.1", int(port), StaticFilesHandler(application), threading=True)
"""


@contextlib.contextmanager
def django_admin(folder, users, password):
    """Serve the site, whose superuser is `keeper`, and give its address."""
    subprocess.run([sys.executable, "-m", "django", "startproject", "site_", folder], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", _PROGRAM, str(port), str(users), password]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: server.poll() is not None or _is_open(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
