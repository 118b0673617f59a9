from pathlib import Path

import pytest

from support import assay, assay_json

LABELS = ["SIMULATED", "REPLAY", "SYNTHETIC LIQUIDITY"]


@pytest.mark.slow
def test_the_demo_funds_an_edge_and_demotes_it_once_it_has_ended():
    result = assay("demo", "--home", "demo")
    assert result.exit_code == 0
    for words in ("SIMULATED", "os cannot be imported", "trade_too_large", "submit mine.py"):
        assert words in result.stdout

    entries = assay_json("registry", "list", "--home", "demo")
    assert len(entries) == 2
    for entry in entries:
        record = assay_json("show", entry["code_hash"], "--home", "demo")
        stages = [event["stage"] for event in record["events"] if event["stage"]]
        assert stages == ["scored", "paper", "ready", "live", "demoted"]
        assert record["lineage"][0]["generation"]
        assert record["events"][-1]["time"] > "2024-03-31"  # Forward day 90
        assert (entry["vault"], entry["reason"]) == (record["vault"], record["post_mortem"])
        assert entry["labels"] == record["labels"] == LABELS
        assert entry["reason"] in result.stdout
        assert "refused" not in [receipt["kind"] for receipt in record["receipts"]]


@pytest.mark.slow
def test_without_an_edge_the_demo_funds_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    answer = assay_json("demo", "--no-edge")
    assert answer["trials"] == 201
    assert [one for one in answer["strategies"] if one["vault"]] == []
    assert Path(answer["home"]).parent == tmp_path.resolve()
    assert not Path(".assay").exists()
