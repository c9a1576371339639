"""The WSGI application for gunicorn and uWSGI, and the work of the Celery task."""

import os
import subprocess


def read_input():
    if os.environ.get("USE_SUBPROCESS"):
        return subprocess.check_output(["head", "-n", "1", "input.fifo"])
    with open("input.fifo", "rb") as fifo:
        return fifo.read()


def application(_environ, start_response):
    body = read_input()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
