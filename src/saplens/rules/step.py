"""The step that runs the rules that fit a run's tables, and judges what they count."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from saplens.checks import Severity
from saplens.errors import SaplensError, closest, reason_for
from saplens.results import Finding, Join, Outcome, RuleResult, Run, TableProfile
from saplens.rules.binding import BoundRule, bind, with_currency
from saplens.rules.built_in import built_in_ids
from saplens.rules.definitions import Rule, load_rules
from saplens.rules.expressions import TextForNumberError
from saplens.rules.queries import can_share_query
from saplens.rules.running import Counts, Details, RuleRunner
from saplens.rules.tables import RuleTables, SkippedError
from saplens.sap import catalogue
from saplens.session import Session
from saplens.settings import Options
from saplens.wording import counted

# SAP itself leaves next to no row without its header, and posts no half documents. More of them
# than a few, and than these shares, are the mark of an export that left rows out.
A_FEW = 2
MOST_MISSING = 0.02
MOST_INCOMPLETE_IN_FILE, MOST_INCOMPLETE_IN_DATABASE = 0.1, 0.5
LIMITS_STEP = 50  # people limit an export to 250 or 1,000 rows, and may count the header in
EXCEL_ROWS = (2**16 - 1, 2**20 - 1)  # below the header of a full sheet


class Judged(NamedTuple):
    rule: Rule
    result: RuleResult
    bound: BoundRule | None = None  # if the rule ran
    examples: tuple[str, ...] = ()


def with_rules(session: Session, run: Run, amended: Future[Run] | None = None) -> Run:
    """Whatever rules added to a table in an earlier run is replaced.

    The results are added to `amended`, if another step is working on the run meanwhile.
    """
    rules = load_rules(session.options.rules, run.tables)
    tables = RuleTables(session, run.tables, _looks_up(run.joins))
    runner = RuleRunner(session)
    judged = [
        _with_details(each, runner) if each.result.failed else each
        for each in _with_partial_exports(judge(session, rules, tables, runner, run.joins))
    ]
    found: dict[str, list[Finding]] = defaultdict(list)
    for each in judged:
        if each.result.failed:
            found[each.result.table].append(Finding.of_result(each.result, each.examples))
    run = amended.result() if amended else run
    return replace(
        run,
        tables=tuple(_with_findings(table, found[table.name]) for table in run.tables),
        rules=tuple(each.result for each in judged),
        notes=(*run.notes, *_notes(judged)),
    )


def _with_findings(table: TableProfile, findings: Sequence[Finding]) -> TableProfile:
    return replace(table, findings=(*(f for f in table.findings if not f.of_rule), *findings))


def _looks_up(joins: Sequence[Join]) -> Callable[[str, str], bool]:
    """Beyond the run, rules read what joins have read already, and small tables of settings."""
    parents = {(join.child, join.parent) for join in joins if join.counts}

    def may_look_up(table: str, other: str) -> bool:
        standard = catalogue.table(other)
        return (table, other) in parents or not standard or standard.stored["class"] != "A"

    return may_look_up


def judge(
    session: Session,
    rules: Sequence[Rule],
    tables: RuleTables,
    runner: RuleRunner,
    joins: Sequence[Join] = (),
) -> list[Judged]:
    """Count each rule on each table that it fits. One that cannot run stops no other."""
    planned = [(with_currency(r, t, joins), t) for r in rules for t in tables.named(r.table)]
    for rule, _ in planned:
        for field in rule.fields:
            tables.want(rule.table_of(field.alias), field.name)
    judged = [
        _not_run(rule, rule.table, SkippedError(f"{rule.table} is not among the run's tables."))
        for rule in rules
        if not tables.named(rule.table)
    ]
    batches: list[list[BoundRule]] = []
    for rule, table in planned:
        try:
            bound = bind(rule, table, tables)
        except Exception as error:
            judged.append(_not_run(rule, table.name, error))
            continue
        fitting = (b for b in batches if all(can_share_query(bound, other) for other in b))
        if batch := next(fitting, None):
            batch.append(bound)
        else:
            batches.append([bound])
    for batch in batches:
        try:
            pairs = zip(batch, runner.count(batch), strict=True)
            judged += [_counted(*pair, runner, session.is_remote) for pair in pairs]
        except Exception as error:
            judged += [_not_run(bound.rule, bound.own.name, error) for bound in batch]
    return judged


def _result(rule: Rule, table: str, outcome: Outcome) -> RuleResult:
    words = rule.sentence, rule.why
    return RuleResult(rule.id, rule.pack, table, *words, rule.severity, outcome, rule.unit)


def _not_run(rule: Rule, table: str, error: Exception) -> Judged:
    outcome = Outcome.SKIPPED if isinstance(error, SkippedError) else Outcome.ERROR
    note = f"It {error}." if isinstance(error, TextForNumberError) else reason_for(error)
    return Judged(rule, replace(_result(rule, table, outcome), note=note))


def _counted(bound: BoundRule, counts: Counts, runner: RuleRunner, is_remote: bool) -> Judged:
    rule, table = bound.rule, bound.own.name
    if _is_selection(rule, counts, is_remote):
        reason = (
            f"{table} looks like a selection of lines, as in a line-item report: "
            f"{counts.failed:,} of {counted(counts.checked, rule.unit)} seem to lack some."
        )
        skipped = _result(rule, table, Outcome.SKIPPED)
        return Judged(rule, replace(skipped, note=reason, missing_from=table))
    result = replace(
        _result(rule, table, Outcome.FAILED if counts.failed else Outcome.PASSED),
        checked=counts.checked,
        failed=counts.failed,
        missing_from=rule.missing_from,
    )
    if not counts.checked:
        result = replace(result, note="It applies to none of the rows.")
    elif counts.failed and (doubt := _doubt(bound, counts, runner, is_remote)):
        result = replace(result, severity=Severity.INFO, note=doubt)
    return Judged(rule, result, bound)


def _is_selection(rule: Rule, counts: Counts, is_remote: bool) -> bool:
    """Where some groups plainly lack rows, others may lack their last ones, which leaves no gap."""
    if 0 < counts.incomplete == counts.checked:
        return True
    share = MOST_INCOMPLETE_IN_DATABASE if is_remote else MOST_INCOMPLETE_IN_FILE
    may_lack_rows = counts.incomplete > A_FEW or (rule.is_on_report and rule.needs_whole_groups)
    are_many = counts.failed > A_FEW + share * counts.checked
    return may_lack_rows and are_many and not rule.missing_from


def _doubt(bound: BoundRule, counts: Counts, runner: RuleRunner, is_remote: bool) -> str:
    """Why the failures may come from the way in which the rows were exported."""
    rule, table, rows = bound.rule, bound.own.name, bound.own.dataset.rows
    are_whole = rule.incomplete and 2 * counts.incomplete < counts.failed
    if rule.is_on_report and rule.per and not are_whole:
        return f"{table} is a report, which may leave out rows or fields that would explain this."
    is_at_limit = not is_remote and (
        rows in EXCEL_ROWS or rows % LIMITS_STEP in (0, LIMITS_STEP - 1)
    )
    if is_at_limit and rule.needs_whole_groups and counts.failed == 1 and runner.ends_badly(bound):
        return f"{table} looks cut off in its last {rule.unit}, after {rows:,} rows."
    return ""


def _with_partial_exports(judged: Sequence[Judged]) -> Iterator[Judged]:
    """Once one rule misses many rows of a table, no rule's missing rows there prove anything."""
    partial = {
        each.rule.missing_from
        for each in judged
        if (each.result.failed or 0) > A_FEW + MOST_MISSING * (each.result.checked or 0)
    }
    for each in judged:
        if each.result.failed and (table := each.rule.missing_from) and table in partial:
            note = f"{table} looks like a partial export, so the missing rows may well be in SAP."
            each = each._replace(result=replace(each.result, severity=Severity.INFO, note=note))
        yield each


def _with_details(judged: Judged, runner: RuleRunner) -> Judged:
    assert judged.bound
    note = judged.result.note
    try:
        details = runner.details(judged.bound)
    except Exception as error:
        details, note = Details(), f"{note} Its keys could not be listed. {reason_for(error)}"
    if judged.bound.revealed:
        note = f"{note} No keys or money are shown, as they would tell masked values."
    result = replace(judged.result, at_stake=details.at_stake, note=note.strip())
    return judged._replace(result=result, examples=details.examples)


def _notes(judged: Sequence[Judged]) -> Iterator[str]:
    """Built-in rules are often skipped. The console names only the user's own, and errors."""
    stopped: dict[str, int] = defaultdict(int)
    for rule, result, *_ in judged:
        if rule.origin and result.checked is None:
            yield f"{rule.origin}: the rule {rule.id} did not run. {result.note}"
        elif result.outcome is Outcome.ERROR:
            stopped[result.note] += 1
    for reason, rules in stopped.items():
        yield f"{counted(rules, 'built-in rule')} did not run. {reason}"


def check_rule_options(options: Options) -> None:
    """Report a mistake in a user's rule, or in a gate, before any table is read."""
    own = [rule.id for rule in load_rules(options.rules)]
    known = [Severity.ERROR, Severity.WARNING, *own, *built_in_ids()]
    for name in options.fail_on:
        if name not in known:
            hint = closest(name, known, cutoff=0.7)
            raise SaplensError(
                f"--fail-on takes error, warning or a rule's id, not {name!r}.{hint}"
            )
