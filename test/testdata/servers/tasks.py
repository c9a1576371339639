"""A Celery application whose task pushes its result to the broker's "results" list."""

import celery
import redis

from app import read_input

BROKER_URL = "redis://127.0.0.1:${BACKEND_PORT}"
app = celery.Celery(broker=BROKER_URL)


@app.task
def copy_input():
    redis.Redis.from_url(BROKER_URL).rpush("results", read_input())
