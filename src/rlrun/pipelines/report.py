"""`rlrun report`: one page of evidence on a run."""

import shlex
from pathlib import Path

from rlrun.analysis.report import Report
from rlrun.config.overrides import Job
from rlrun.core.errors import UsageError
from rlrun.inference.loading import LoadedRun
from rlrun.inference.policies import PolicySource
from rlrun.inference.recording import with_room_for
from rlrun.inference.reliance import MOST_STEPS, reliance
from rlrun.pipelines.evaluate import Options, evaluate, record_episodes
from rlrun.runs import files
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_metrics

MOST_RECORDED = 100


def report(source: PolicySource, job: Job, options: Options, out: Path) -> Report:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"A report's name must end in .html, which {out} does not.")
    folder = RunFolder.existing(source.path or Path())
    evaluation, run = evaluate(source, job, options)
    assert isinstance(run, LoadedRun)
    count = min(-(-MOST_STEPS // max(evaluation.lengths)), len(evaluation.lengths), MOST_RECORDED)
    run, recorded = with_room_for(run, lambda run: (run, record_episodes(run, count)))
    episodes = [recording for recording, _ in recorded]
    page = Report(
        run=run,
        name=source.name,
        checkpoint=source.checkpoint,
        changes=job,
        evaluation=evaluation,
        result=folder.read_result(),
        metrics=read_metrics(folder.metrics_file),
        episodes=episodes,
        reliance=reliance(run, episodes),
        started_with=str(folder.read_provenance().get("command", "")),
        repeated_by=shlex.join(["rlrun", "train", f"--config={folder.config_file}"]),
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(out, page.html())
    return page
