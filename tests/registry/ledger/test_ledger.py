import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from assay.registry import RegistryError
from assay.registry.ledger import Ledger, Stage, lifecycle, queries
from assay.registry.ledger.database import REVISION
from assay.registry.ledger.tables import EventRow, MarketRow, Row, StrategyRow


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger.sqlite")) as opened:
        with opened.write() as db:
            db.add(MarketRow(name="M", bar_seconds=60, fee_bps=0, slippage_bps=0, gas=0))
        yield opened


def new_strategy(code_hash="0xab"):
    return StrategyRow(code_hash=code_hash, market="M", source="", origin="paste")


def test_the_migrations_make_the_tables_that_the_code_expects(ledger):
    with ledger.read() as db:
        context = MigrationContext.configure(db.connection())
        assert compare_metadata(context, Row.metadata) == []
        assert context.get_current_revision() == REVISION


def test_a_newer_ledger_is_refused(ledger, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as other, other:
        other.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RegistryError) as caught:
        Ledger(tmp_path / "ledger.sqlite")
    assert caught.value.code == "newer_ledger"


def test_a_file_that_is_no_ledger_is_refused(tmp_path):
    (tmp_path / "other").write_text("not a database, but long enough to have a header" * 9)
    with pytest.raises(RegistryError) as caught:
        Ledger(tmp_path / "other")
    assert caught.value.code == "ledger_failed"


def test_each_transition_appends_an_event_and_demotion_is_final(ledger):
    with ledger.write() as db:
        strategy = new_strategy()
        for time, name in enumerate(["score", "seat", "pass", "fund", "demote"]):
            lifecycle.advance(db, strategy, name, time, "why", figure=time)
        events = [(one.stage, one.figures) for one in db.query(EventRow).order_by(EventRow.id)]
    stages = ["scored", "paper", "ready", "live", "demoted"]
    assert events == [(stage, {"figure": time}) for time, stage in enumerate(stages)]
    assert not {Stage.DEMOTED, Stage.REJECTED} & {stage for stage, _ in lifecycle.TRANSITIONS}


@pytest.mark.parametrize(
    ("stage", "name"), [("scored", "fund"), ("paper", "fund"), ("demoted", "seat")]
)
def test_no_stage_can_be_skipped(stage, name):
    with pytest.raises(RegistryError, match=f"at stage {stage}") as caught:
        lifecycle.require(StrategyRow(code_hash="0xab", stage=stage), name)
    assert caught.value.code == "wrong_stage"


@pytest.mark.parametrize(
    ("typed", "code"), [("0xab", "ambiguous_hash"), ("0xac", "unknown_hash"), ("%", "unknown_hash")]
)
def test_a_prefix_must_name_one_hash(ledger, typed, code):
    with ledger.write() as db:
        for code_hash in ("0xab12", "0xab34"):
            lifecycle.advance(db, new_strategy(code_hash), "score", 0, "")
        assert queries.find(db, " AB3").code_hash == "0xab34"
        with pytest.raises(RegistryError) as caught:
            queries.find(db, typed)
    assert caught.value.code == code
