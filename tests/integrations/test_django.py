"""What is particular to tripcoil.django. test_sql_clients.py has the rest."""

import subprocess
import sys

import pytest
from django import db

from tripcoil.django import guard

from . import sql_clients
from .databases import counts

django_settings = sql_clients.django_settings

PROJECT = """
import os, threading, django, django.conf, tripcoil.django

breakers = tripcoil.django.guard(failure_threshold=1)  # before the settings, as in settings.py
sqlite = lambda name: {"ENGINE": "django.db.backends.sqlite3", "NAME": name}
databases = {"default": sqlite("shop.db"), "archive": sqlite("missing/archive.db")}
django.conf.settings.configure(DATABASES=databases, DEBUG=True)
django.setup()
from django.db import OperationalError, connection, models, transaction

class Item(models.Model):
    class Meta:
        app_label = "shop"

def count(alias):
    try:
        print(Item.objects.using(alias).count())
    except OperationalError as error:
        print(type(error).__name__, tripcoil.django.is_outage(error))

with connection.schema_editor() as editor:
    editor.create_model(Item)
for alias in ("archive", "archive", "default"):
    thread = threading.Thread(target=count, args=[alias])
    thread.start()
    thread.join()
with transaction.atomic():
    Item.objects.create()
    breakers[os.path.abspath("shop.db")].trip()
    Item.objects.get_or_create(id=7)
count("default")
breakers[os.path.abspath("shop.db")].reset()
count("default")
"""


def test_one_call_guards_each_database_in_every_thread(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROJECT], cwd=tmp_path, text=True)
    rejected = "CircuitOpenError False"
    assert output.splitlines() == ["OperationalError True", rejected, "0", rejected, "2"]


class Checking(sql_clients.Django):
    def extra_settings(self):
        return {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def test_a_health_check_is_no_success_and_does_not_wait_for_an_open_circuit(
    django_settings, postgresql, run
):
    client = Checking(postgresql, run)
    for _ in range(2):
        client.query("SELECT 1")
    assert counts(client.breaker) == (2, 0)
    client.breaker.trip()
    with postgresql.paused(), pytest.raises(db.OperationalError, match="is open"):
        client.query("SELECT 1")
    client.close()


def test_misuse_gets_a_clear_error(django_settings):
    with pytest.raises(TypeError, match="must be a key of DATABASES"):
        guard(db.connections)
    with pytest.raises(ValueError, match="DATABASES has no 'replica'"):
        guard("replica")
    guard()
    with pytest.raises(ValueError, match="already guarded"):
        guard()
