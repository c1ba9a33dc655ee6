"""The audit log loses an entry only to a period that an admin set, and says so."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import eventually, serving

import tokenloom as tl
from tokenloom.registry import audit_log, schema

DAY = 86_400


def backdate(registry, *ages, action="refuse"):
    """Entries as they would be after so many days in which nothing ran."""
    fields = {"actor": "no key", "action": action, "detail": "{}"}
    rows = [fields | {"time": time.time() - age * DAY, "subject": str(age)} for age in ages]
    with registry.database.write() as connection:
        connection.execute(schema.audit_log.insert(), rows)


def entries(registry, action=None):
    return audit_log.listed(registry.database, limit=100, before=None, action=action)[::-1]


def ages(registry):
    return [float(entry.subject) for entry in entries(registry, "refuse")]


def expiries(registry):
    return [entry.detail["entries"] for entry in entries(registry, "expire_audit")]


def test_a_period_deletes_what_is_older_and_leaves_a_record(stocked):
    backdate(stocked, 400, 29.99, 31.01, 0)
    assert stocked.set_audit_retention(30, actor="ops") == 2
    assert (stocked.audit_retention(), ages(stocked)) == (30, [29.99, 0])
    setting, expiry = entries(stocked)[-2:]
    assert (setting.action, setting.actor) == ("set_audit_retention", "ops")
    assert (setting.detail, expiry.detail["entries"]) == ({"days": 30}, 2)
    assert 30 <= (expiry.time - expiry.detail["before"]) / DAY < 31.01


def test_a_write_expires_entries_and_a_read_does_not(stocked, location):
    stocked.set_audit_retention(30)
    backdate(stocked, 40)
    other = tl.Registry(location)
    other.load("chat@prod")
    assert (other.audit_retention(), ages(other)) == (30, [40])
    other.promote("chat@2", "prod")
    other.rollback("chat@prod")
    assert (ages(other), expiries(other)) == ([], [1])


def test_a_server_follows_the_registrys_period_and_has_none_of_its_own(stocked, location):
    backdate(stocked, 4000)
    with serving("chat=chat@prod", "--registry", location, "--sample-hours=0.001"):
        stocked.promote("chat@2", "prod")
        assert (stocked.audit_retention(), ages(stocked)) == (None, [4000])
        stocked.set_audit_retention(30)
        backdate(stocked, 40, 20)
        assert eventually(lambda: ages(stocked) == [20])
    assert expiries(stocked) == [1, 1]


@pytest.mark.parametrize("days", [None, 365])
def test_the_newest_period_holds(stocked, days):
    stocked.set_audit_retention(1)
    stocked.set_audit_retention(days)
    backdate(stocked, 40)
    stocked.promote("chat@2", "prod")
    assert (stocked.audit_retention(), ages(stocked)) == (days, [40])
    with pytest.raises(tl.TokenloomError, match="append-only"), stocked.database.write() as writer:
        writer.exec_driver_sql("DELETE FROM audit_log WHERE action = 'refuse'")


def test_the_database_still_guards_all_that_has_not_expired(stocked):
    backdate(stocked, 90, action="expire_audit")
    backdate(stocked, 90, action="set_audit_retention")
    backdate(stocked, 29.99)
    assert stocked.set_audit_retention(30) == 0
    actions = ("refuse", "expire_audit", "set_audit_retention")
    for statement in (
        *(f"DELETE FROM audit_log WHERE action = '{action}' AND id < 8" for action in actions),
        "UPDATE audit_log SET time = 0",
        "DELETE FROM audit_log" if stocked.database.path else "TRUNCATE audit_log",
    ):
        refused = pytest.raises(tl.TokenloomError, match="audit_log is append-only")
        with refused, stocked.database.write() as connection:
            connection.exec_driver_sql(statement)


@pytest.mark.parametrize("ahead", [365, -365])
def test_a_host_with_a_wrong_date_deletes_nothing(stocked, monkeypatch, ahead):
    stocked.set_audit_retention(30)
    backdate(stocked, 20)
    wrong = time.time() + ahead * DAY
    monkeypatch.setattr(time, "time", lambda: wrong)
    stocked.promote("chat@2", "prod")
    assert (ages(stocked), entries(stocked)[-1].action) == ([20], "promote")


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_a_role_that_may_not_delete_still_works_and_is_told(stocked, location, caplog):
    with stocked.database.write() as connection:
        for statement in (
            "CREATE ROLE appender LOGIN PASSWORD 'appends'",
            "GRANT ALL ON ALL TABLES IN SCHEMA public TO appender",
            "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO appender",
            "REVOKE DELETE ON audit_log FROM appender",
        ):
            connection.exec_driver_sql(statement)
    stocked.set_audit_retention(30)
    backdate(stocked, 40)
    appender = tl.Registry(f"postgresql://appender:appends@{location.partition('@')[2]}")
    appender.promote("chat@2", "prod")
    assert (audit_log.delete_expired(appender.database), ages(stocked)) == (0, [40])
    assert "Grant it DELETE" in caplog.text
    stocked.rollback("chat@prod")
    assert ages(stocked) == []


def test_batches_count_each_entry_once_and_no_id_comes_back(stocked, monkeypatch):
    monkeypatch.setattr(audit_log, "_MOST_EXPIRED", 2)
    backdate(stocked, *[40] * 5)
    assert stocked.set_audit_retention(30) == 5
    backdate(stocked, 40, 40)
    highest = entries(stocked)[-1].id
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(audit_log.delete_expired, [stocked.database] * 4)) == 2
    assert expiries(stocked) == [2, 2, 1, 2]
    assert entries(stocked)[-1].id > highest


@pytest.mark.parametrize("days", [0, -1, 1.5, True, "30", 10**9])
def test_a_period_that_is_no_number_of_days_is_refused(tmp_path, days):
    with pytest.raises(tl.TokenloomError, match="whole number from 1 to 36500"):
        tl.Registry(tmp_path / "registry.db").set_audit_retention(days)


def test_a_released_registry_takes_a_period_and_keeps_its_schema_version(tmp_path):
    stored = Path(__file__).parents[1] / "released/stored/registry-1.db"
    registry = tl.Registry(shutil.copy(stored, tmp_path))
    backdate(registry, 4000)
    before = entries(registry)
    registry.rollback("chat@prod")
    assert entries(registry)[:-1] == before
    history = registry.history("chat")
    assert registry.set_audit_retention(1) >= 1
    assert (ages(registry), registry.history("chat")) == ([], history)
    with registry.database.read() as connection:
        assert connection.scalar(schema.stamp.select()) == 1
