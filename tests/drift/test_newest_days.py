"""One night's rows among many: faults are reported once, and ordinary nights are quiet."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import saplens
from saplens.drift.scorecard import with_scores
from saplens.pipeline import secrets
from saplens.settings import today
from saplens.store.runs import RunStore, new_run_id
from tests.connectors.databases.places import placed
from tests.drift.helpers import overwrite
from tests.drift.ledger import LAST_DAY, on, order_items, spoiled, until

EVE = LAST_DAY - timedelta(1)


def morning_after(day, tables):
    """The run of the night after `day`."""
    run = saplens.profile(tables if isinstance(tables, dict) else {"VBAP": tables}).run
    return replace(run, started=datetime.combine(day + timedelta(1), time(2), UTC))


def news(before, after):
    changes = saplens.diff(before, after).changes
    return {c.place: c.message for c in changes if c.kind in ("newest_days", "stale_feed")}


def blank(values):
    return pa.repeat("", len(values))


def times_ten(values):
    return pc.multiply(values, 10)


@pytest.fixture(scope="module")
def large():
    """100,000 rows, and 400 of one more night."""
    rows = order_items()
    old = until(rows, EVE)
    old = old.slice(len(old) - 100_000)
    rows = pa.concat_tables([old, rows.filter(on(rows, LAST_DAY)).slice(0, 400)])
    assert len(rows) == 100_400
    return rows, morning_after(EVE, old)


@pytest.fixture(scope="module")
def small():
    rows = order_items(days=70, per_day=200)
    return rows, morning_after(EVE, until(rows, EVE))


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [
        ("NETWR", times_ten, "times larger in EUR"),
        ("NETWR", pc.negate, "the share of negative values is 9"),
        ("ROUTE", blank, "the fill rate is 0% (usually 69"),
        ("WERKS", lambda values: pa.repeat("1000", len(values)), "1000 in 100% (usually 50"),
    ],
)
def test_a_fault_in_400_new_rows_on_100000_is_reported(large, field, change, words):
    rows, before = large
    [(place, message)] = news(before, morning_after(LAST_DAY, spoiled(rows, field, change))).items()
    assert place == f"VBAP-{field}"
    assert message.startswith("In the 400 rows of 2025-06-25")
    assert words in message


def test_400_good_rows_are_no_difference(large):
    rows, before = large
    assert saplens.diff(before, morning_after(LAST_DAY, rows)).changes == ()


def test_a_hundred_ordinary_nights_raise_at_most_two_alarms():
    rows = order_items(seed=1, days=170, per_day=150)
    days = [LAST_DAY - timedelta(n) for n in range(100, -1, -1)]
    runs = [morning_after(day, until(rows, day)) for day in days]
    assert all(run.tables[0].newest for run in runs)
    assert sum(len(each.changes) for each in map(saplens.diff, runs, runs[1:])) <= 2


def test_measures_are_compared_per_currency(small):
    rows, before = small
    in_yen = partial(pc.if_else, pc.equal(rows["WAERK"], "USD"))
    wrong = spoiled(rows, "NETWR", lambda values: in_yen(pc.multiply(values, 100), values))
    message = news(before, morning_after(LAST_DAY, wrong))["VBAP-NETWR"]
    assert "times larger in USD" in message
    assert "EUR" not in message


def test_the_shares_in_one_sentence_are_of_the_same_rows(small):
    rows = spoiled(small[0], "WERKS", lambda v: pc.replace_substring(v, "1000", "4000"), EVE)
    rows = spoiled(rows, "WERKS", lambda v: pc.replace_substring_regex(v, "[12]", "4"))
    [finding] = (f for f in morning_after(LAST_DAY, rows).findings if f.check == "newest_codes")
    days = rows.filter(pc.is_in(rows["ERDAT"], pa.array(finding.examples)))
    shares = re.findall(r"(\d{4}) in ([\d.]+)%", finding.message)
    assert len(shares) > 1
    for code, share in shares:
        counted = 100 * days["WERKS"].to_pylist().count(code) / len(days)
        assert float(share) == pytest.approx(counted, abs=0.1)


def test_a_fault_that_goes_on_is_news_once(small):
    rows = spoiled(spoiled(small[0], "ROUTE", blank), "ROUTE", blank, EVE)
    days = [EVE - timedelta(1), EVE, LAST_DAY]
    runs = [morning_after(day, until(rows, day)) for day in days]
    assert [list(each) for each in map(news, runs, runs[1:])] == [["VBAP-ROUTE"], []]
    assert "newest_fill_rate" in {each.check for each in runs[-1].findings}


def test_a_day_that_was_loaded_three_times(small):
    day = date(2025, 6, 18)  # in mid-month, where no close explains a peak
    rows = until(small[0], day)
    before = morning_after(day - timedelta(1), until(rows, day - timedelta(1)))
    rows = pa.concat_tables([rows, *[rows.filter(on(rows, day))] * 2])
    message = news(before, morning_after(day, rows))["VBAP-ERDAT"]
    assert "created on 2025-06-18, where a Wednesday usually has" in message


def test_a_load_that_broke_off(small):
    rows, before = small
    after = morning_after(LAST_DAY, rows.slice(0, before.tables[0].rows + 20))
    assert news(before, after)["VBAP-ERDAT"].startswith("20 rows were created on 2025-06-25")


def test_a_day_that_is_missing(small):
    rows = small[0].filter(pc.invert(on(small[0], EVE)))
    monday = EVE - timedelta(1)
    found = news(morning_after(monday, until(rows, monday)), morning_after(LAST_DAY, rows))
    assert found["VBAP-ERDAT"].startswith("0 rows were created on 2025-06-24")


def test_a_feed_is_stale_after_a_working_day_but_not_after_a_sunday(small):
    saturday = date(2025, 6, 21)
    run = morning_after(saturday, until(small[0], saturday))
    sunday, monday = (replace(run, id=f"{n}", started=run.started + timedelta(n)) for n in (1, 2))
    assert news(run, sunday) == {}
    [change] = saplens.diff(sunday, monday).changes
    assert (change.kind, change.severity) == ("stale_feed", "error")
    assert "The newest were created on 2025-06-21" in change.message


def test_a_feed_is_not_stale_within_minutes_unless_older_runs_have_watched_it(small, tmp_path):
    run = with_scores(morning_after(date(2025, 6, 21), until(small[0], date(2025, 6, 21))))
    midnight = datetime(2025, 6, 25, tzinfo=UTC)
    times = (midnight + timedelta(minutes=n) for n in (-120, -2, 2, 6))
    older, late, early, again = (replace(run, id=new_run_id(t), started=t) for t in times)
    assert news(late, early) == news(early, again) == {}
    for stored, expected in ((late, []), (older, ["stale_feed"])):
        RunStore(tmp_path).save(stored)
        assert [c.kind for c in saplens.diff(after=early, out=tmp_path).changes] == expected


def test_dates_in_the_future_are_a_finding_and_dont_hide_the_newest_days(small):
    rows, before = small
    rows = overwrite(spoiled(rows, "NETWR", pc.negate), "ERDAT", slice(0, 20), "20670101")
    after = morning_after(LAST_DAY, rows)
    [finding] = [each for each in after.findings if each.check == "future_date"]
    assert (finding.field, finding.count) == ("ERDAT", 20)
    kinds = {(each.field, each.kind) for each in saplens.diff(before, after).changes}
    assert kinds == {("ERDAT", "new_finding"), ("NETWR", "newest_days")}


def test_the_rows_with_a_future_date_can_be_listed():
    rows = pa.table({"BELNR": ["1", "2", "3"], "BUDAT": ["20250101", "20670101", "00000000"]})
    listed = saplens.rows({"BKPF": rows}, "BKPF", finding="future_date")
    assert listed["BELNR"].tolist() == ["2"]


def test_a_due_date_may_lie_in_the_future():
    run = saplens.profile({"BSEG": pa.table({"ZFBDT": ["20670101"] * 3})}).run
    assert "future_date" not in {each.check for each in run.findings}


def ledger_of(items):
    """The same rows as accounting documents, whose date and currency are in the header."""
    key = {"BUKRS": pa.repeat("1000", len(items)), "BELNR": items["VBELN"]}
    key["GJAHR"] = pa.repeat("2025", len(items))
    headers = pa.table({**key, "CPUDT": items["ERDAT"], "WAERS": items["WAERK"]})
    lines = pc.utf8_slice_codeunits(items["POSNR"], 2, 5)
    return {
        "BKPF": headers.filter(pc.equal(lines, "001")),
        "BSEG": pa.table({**key, "BUZEI": lines, "WRBTR": pc.abs(items["NETWR"])}),
    }


@pytest.mark.parametrize("kind", ["parquet", "postgres in place"])
def test_items_are_as_old_as_their_header(small, kind, request):
    with placed(kind, ledger_of(spoiled(small[0], "NETWR", times_ten)), request) as place:
        [finding] = [each for each in place.run().findings if each.check.startswith("newest")]
    assert finding.place == "BSEG-WRBTR"
    assert finding.count == pc.sum(on(small[0], LAST_DAY)).as_py()
    assert "times larger in EUR" in finding.message


def test_a_masked_field_shows_only_its_fill_rate(small):
    rows = spoiled(small[0], "WERKS", lambda values: pa.repeat("SECRET", len(values)))
    rows = spoiled(spoiled(rows, "NETWR", times_ten), "ROUTE", blank)
    run = saplens.profile({"VBAP": rows}, mask=["WERKS", "NETWR", "ROUTE"]).run
    assert [(f.field, f.check) for f in run.findings if f.check.startswith("newest")] == [
        ("ROUTE", "newest_fill_rate")
    ]


def test_a_nightly_alert_says_what_is_wrong(tmp_path, monkeypatch):
    yesterday, sent = today() - timedelta(1), []
    monkeypatch.setattr(secrets, "notify", lambda block, title, body: sent.append(body))
    last = yesterday - timedelta(max(yesterday.weekday() - 4, 0))  # a working day
    rows = spoiled(order_items(days=70, per_day=200, last=last), "ROUTE", blank, last)
    settings = tmp_path / "saplens.toml"
    settings.write_text('source = "VBAP.parquet"\nsince = "35d"\nnotify = "slack-webhook/team"')
    for day in (last - timedelta(1), last):
        pq.write_table(until(rows, day), tmp_path / "VBAP.parquet")
        result = saplens.run(settings)
    assert result.run.tables[0].rows < 0.6 * len(rows)
    [alert] = sent
    assert f"rows of {last}, the fill rate is 0%" in alert
