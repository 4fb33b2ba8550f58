"""MLflow, as its `MLFLOW_` environment variables configure it."""

import json
import os
import re
import time
import zlib
from collections.abc import Mapping

import filelock
import platformdirs
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from rlrun.core.nested import flatten_config
from rlrun.runs.loggers import LoggedRun
from rlrun.runs.result import Status
from rlrun.system.process import environ_defaults

MAX_NAME = 250
STATUSES = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}

# With MLflow's own limits, a server that is down would hold up the training for minutes.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


class MlflowLogger:
    @environ_defaults(IMPATIENT)
    def open(self, run: LoggedRun) -> None:
        # The first client sets up a local store, which a sweep's workers must not do at once.
        with filelock.FileLock(
            platformdirs.user_cache_path("rlrun", ensure_exists=True) / "mlflow"
        ):
            self.client = MlflowClient()
            found = self._find_or_create(run, self._experiment())
        self.id = found.info.run_id
        self.client.update_run(self.id, status="RUNNING")
        self._log_config(run, found.data.params)
        self.last_steps = {
            name: max(each.step for each in self.client.get_metric_history(self.id, name))
            for name in found.data.metrics
        }
        missing = [m for step, metrics in run.history() for m in self._new(step, metrics)]
        self.client.log_batch(self.id, missing)

    @environ_defaults(IMPATIENT)
    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        self.client.log_batch(self.id, self._new(step, metrics))

    @environ_defaults(IMPATIENT)
    def close(self, status: Status) -> None:
        self.client.set_terminated(self.id, STATUSES.get(status, "KILLED"))

    def _new(self, step: int, metrics: Mapping[str, float]) -> list[Metric]:
        now = int(time.time() * 1000)
        return [
            Metric(_allowed(name), value, now, step)
            for name, value in metrics.items()
            if step > self.last_steps.get(_allowed(name), -1)
        ]

    def _experiment(self) -> str:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return chosen
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "rlrun")
        found = self.client.get_experiment_by_name(name)
        return str(found.experiment_id if found else self.client.create_experiment(name))

    def _find_or_create(self, run: LoggedRun, experiment: str) -> Run:
        for found in self.client.search_runs([experiment], f"tags.`rlrun.id` = '{run.id}'"):
            return self.client.get_run(found.info.run_id)
        tags = {"rlrun.id": run.id} | ({"rlrun.group": run.group} if run.group else {})
        return self.client.create_run(experiment, tags=tags, run_name=run.name)

    def _log_config(self, run: LoggedRun, stored: Mapping[str, str]) -> None:
        """A parameter cannot change, so the new value of a resumed run becomes a tag."""
        values = {
            _allowed(key): value if isinstance(value, str) else json.dumps(value)
            for key, value in flatten_config(run.config).items()
        }
        params = [Param(key, value) for key, value in values.items() if key not in stored]
        tags = {key: value for key, value in values.items() if stored.get(key, value) != value}
        tags |= {_allowed(tag): tag for tag in run.tags} | {"rlrun.run_dir": str(run.run_dir)}
        self.client.log_batch(self.id, params=params, tags=[RunTag(*tag) for tag in tags.items()])


def _allowed(name: str) -> str:
    """MLflow takes few signs in a name, and none that could be read as a path out of its store.

    A name that has to change ends in its checksum, so that two names never become one.
    """
    parts = re.sub(r"[^\w.\- /]", "_", name).split("/")
    allowed = "/".join(part if part.strip(".") else "_" for part in parts)
    if allowed == name and len(name) <= MAX_NAME:
        return name
    checksum = f"-{zlib.crc32(name.encode(errors='backslashreplace')):08x}"
    return allowed[: MAX_NAME - len(checksum)] + checksum
