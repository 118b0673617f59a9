"""Add campaigns up into rates, each with its exact 95% interval."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from scipy.stats import binomtest

from assay.factory.calibration.campaign import Outcome
from assay.factory.calibration.cells import Cell
from assay.factory.scoring import forecast

_USUAL_SHARPE, _USUAL_CONFIDENCE = 1.0, 0.95


def summarise(cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    by_cell = {cell: [one for one in outcomes if one.cell == cell.name] for cell in cells}
    rows = [_cell(cell, found) for cell, found in by_cell.items()]
    empty = [one for cell, found in by_cell.items() if not cell.sharpe for one in found]
    strong = [one for cell, found in by_cell.items() if cell.sharpe == 3 for one in found]
    seats = [seat for one in outcomes for seat in one.seats]
    scores = {
        "as_simulated": forecast.pooled(seat.forecast for seat in seats),
        "shocked": forecast.pooled(seat.shocked_forecast for seat in seats),
    }
    return {
        "met": all(row[stage]["met"] is not False for row in rows for stage in ("seat", "wallet")),
        "cells": rows,
        "without_an_edge": [
            {"market": name} | _passes([one for one in empty if one.market == name])
            for name in dict.fromkeys(one.market for one in empty)
        ],
        "demotions": _demotions(strong),
        "forecasts": {name: scored and asdict(scored) for name, scored in scores.items()},
    }


def rate(flags: Iterable[object]) -> dict[str, Any]:
    found = [bool(flag) for flag in flags]
    if not found:
        return {"count": 0, "of": 0, "rate": None, "low": 0.0, "high": 1.0}
    low, high = map(float, binomtest(sum(found), len(found)).proportion_ci())
    return {
        "count": sum(found),
        "of": len(found),
        "rate": sum(found) / len(found),
        "low": low,
        "high": high,
    }


def _cell(cell: Cell, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    row = {"cell": cell.name, "truth": cell.truth, "sharpe": cell.sharpe, "search": cell.search}
    passes = _passes(outcomes)
    for stage, target in (("seat", cell.seat_target), ("wallet", cell.wallet_target)):
        met = None if target is None else cell.meets(passes[stage]["rate"], target)
        passes[stage] |= {"target": target, "met": met}
    return row | passes


def _passes(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "campaigns": len(outcomes),
        "opened": rate(one.openings for one in outcomes),
        "seat": rate(one.seats for one in outcomes),
        "wallet": rate(any(seat.funded_day is not None for seat in one.seats) for one in outcomes),
        "sharpe_over_1": rate(one.best_sharpe > _USUAL_SHARPE for one in outcomes),
        "deflated_sharpe": rate(one.deflated_sharpe >= _USUAL_CONFIDENCE for one in outcomes),
    }


def _demotions(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Of seats on an edge of Sharpe 3. Those of one campaign share a market, so are related."""
    seats = [seat for one in outcomes for seat in one.seats]
    days = [
        math.inf if seat.days_to_demotion is None else seat.days_to_demotion
        for seat in seats
        if seat.outlived_edge
    ]
    middle = median(days) if days else math.inf
    return {
        "wrongly_in_a_year": rate(seat.demoted_by for seat in seats),
        "wrongly_by_rule": dict(Counter(seat.demoted_by for seat in seats if seat.demoted_by)),
        "dead_edge_within_two_years": rate(map(math.isfinite, days)),
        "dead_edge_median_days": middle if math.isfinite(middle) else None,
    }
