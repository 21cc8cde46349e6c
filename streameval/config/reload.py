"""Decides which changes of the settings a running service can take on SIGHUP."""

from dataclasses import fields

from streameval.config.config import Config
from streameval.config.service import ServiceConfig
from streameval.errors import UsageError

#: Only these fields of `ServiceConfig` may change. The other parts of `Config` are free to.
_RELOADED = {
    *("checkpoint_interval", "resume_by_time", "start", "log_level", "max_label_gap"),
    *("max_models", "max_state_size", "retire_after"),
    *("max_matrix_classes", "max_series_classes", "class_window"),
}


def check_reloadable(before: Config, after: Config) -> None:
    """Refuse changes that need a restart. No value is shown, since some are secrets."""
    fixed = (field.name for field in fields(ServiceConfig) if field.name not in _RELOADED)
    old, new = vars(before.service), vars(after.service)
    changed = [name.replace("_", "-") for name in fixed if old[name] != new[name]]
    if changed:
        raise UsageError(f"a change of {', '.join(changed)} needs a restart")
