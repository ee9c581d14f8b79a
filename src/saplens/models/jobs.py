"""What the command and a scheduled run do with a model: store it, and score the open rows."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from saplens.errors import SaplensError
from saplens.masking import slow_digest
from saplens.models.model import Model, train_model
from saplens.models.recipe import ModelEntry, Recipe
from saplens.models.scoring import folders
from saplens.models.scoring.follow_up import FollowUp
from saplens.models.scoring.prediction import Scorer
from saplens.models.scoring.saving import SavedModel
from saplens.models.tables.rows import table_meant
from saplens.models.tasks import TASKS
from saplens.results import Run
from saplens.session import Session
from saplens.session.tables import profile_table
from saplens.store.files import staged_folder
from saplens.wording import counted


@dataclass(frozen=True)
class ModelOutput:
    path: Path
    summary: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # these are worth a notification


def run_model(session: Session, run: Run, entry: ModelEntry, out: Path) -> ModelOutput:
    """Train or score one [[models]] entry, on the rows that the run has read already."""
    table = table_meant(session, entry.table)
    seed = entry.seed if "seed" in entry.model_fields_set else run.seed
    recipe, digest = entry.changed(table=table, seed=seed), _digest(entry)
    if entry.action == "score" and not TASKS[entry.task].predict:
        raise SaplensError(f"{entry.task} has nothing to score with. Use action = 'train'.")
    newest, done = folders.newest_model(out / "models" / entry.name), []
    if entry.action == "train" or not newest or not _is_current(newest, recipe, digest):
        profile = run.table(table) or profile_table(session, table)
        model = train_model(session, profile, recipe, entry.train_where)
        model.description = model.description.model_copy(update={"entry_filter": digest})
        report = store_model(model, out, entry.name)
        newest, done = report.with_name(folders.MODEL), [model.summary]
        if entry.action == "train":
            return ModelOutput(report, f"{entry.name}: {model.summary}")
    scorer = Scorer(session, SavedModel(newest), table, entry.score_where, entry.reasons)
    scored = store_predictions(scorer, entry.name, out, None, entry.score_all, entry.score_where)
    summary = f"{entry.name}: {'; '.join([*done, scored.summary])}"
    notes, warnings = (
        [f"{entry.name}: {n}" for n in own] for own in (scored.notes, scored.warnings)
    )
    return ModelOutput(scored.path, summary, tuple(notes), tuple(warnings))


def store_model(model: Model, out: Path, name: str = "") -> Path:
    """Save a model beside its report, and return the report's path. Earlier ones stay."""
    target = folders.new_model_folder(out, name or f"{model.recipe.table}-{model.recipe.task}")
    with staged_folder(target, out) as folder:
        model.to_excel(folder / folders.REPORT)
        if TASKS[model.recipe.task].predict:
            model.save(folder / folders.MODEL)
    return target / folders.REPORT


def store_predictions(
    scorer: Scorer, name: str, out: Path, output: Path | None, score_all: bool, where: str | None
) -> ModelOutput:
    """The user's own filter, `where`, takes the place of the training's."""
    total, path = len(scorer.chosen), output or folders.new_predictions_file(out, name)
    scope = "" if score_all else _choose_open_rows(scorer, () if where else scorer.saved.kind)
    follow_up = FollowUp(scorer, out / "outcomes" / name)
    folders.write_predictions(follow_up.noting(scorer.batches()), path)
    summary = f"predicted {counted(int(scorer.chosen.sum()), 'row')}"
    if not scorer.chosen.all():
        summary += f" of {total:,}{scope}"
    notes = list(follow_up.finish())
    if scorer.saved.target and not score_all and not scorer.outcomes["open"][scorer.chosen].any():
        notes.insert(0, "No outcome is open, so the rows whose outcome is known were scored.")
    return ModelOutput(path, summary, tuple(notes), tuple(scorer.warnings))


def _choose_open_rows(scorer: Scorer, conditions: tuple[str, ...]) -> str:
    """Narrows the scorer's rows step by step, and skips a step that would leave none."""
    steps = {}
    for condition in conditions:
        with suppress(SaplensError):  # new rows may lack the field
            steps[condition] = scorer.matching(condition)
    if scorer.saved.target:
        steps |= {name: scorer.outcomes[name].to_numpy(bool) for name in ("of_kind", "open")}
    taken = []
    for name, step in steps.items():
        if (scorer.chosen & step).any():
            scorer.chosen = scorer.chosen & step
            taken.append(name)
    where = " and ".join(each for each in taken if each not in ("of_kind", "open"))
    scope = ": those of the kind trained on" + (f" ({where})" if where else "")
    if not where and not scorer.saved.target:
        return ""
    return scope + (" whose outcome is open" if "open" in taken else "")


def _digest(entry: ModelEntry) -> str:
    return slow_digest(entry.train_where, entry.name) if entry.train_where else ""


def _is_current(path: Path, recipe: Recipe, entry_filter: str) -> bool:
    """Whether a saved model can be loaded, and is what the entry describes today."""
    saved = SavedModel(path)
    is_same = saved.description.recipe.changed(format=recipe.format) == recipe
    return saved.is_current and is_same and saved.description.entry_filter == entry_filter
