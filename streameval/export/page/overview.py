"""What the page shows whichever model is chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export.guesses import guess_lines
from streameval.export.page.fleet import state_and_reason
from streameval.metrics.families.predictions import predictions_in


def overview(
    snapshot: Snapshot, sources: Sequence[str], latest_rejects: Sequence[Mapping[str, object]]
) -> dict[str, Any]:
    """`sources` are the names of the files or topics."""
    return {
        "time": snapshot.time,
        "timed": snapshot.timed,
        "sources": [encodable(source) for source in sources],
        "models": [state_and_reason(name, snapshot) for name in snapshot.models],
        "warnings": [own.to_dict() | {"grave": own.is_grave} for own in snapshot.caveats],
        "counted": sum(map(_counted, snapshot.models.values())),
        "waiting_labels": snapshot.join.pending["label"] if snapshot.join else 0,
        "is_over_budget": snapshot.is_over_budget,
        "guesses": list(guess_lines(snapshot)),
        "rejected": [
            {"reason": reason, "count": count}
            for reason, count in sorted(snapshot.rejected.items(), key=lambda pair: -pair[1])
            if count
        ],
        "latest_rejects": [
            {key: encodable(value) for key, value in reject.items()} for reject in latest_rejects
        ],
    }


def _counted(model: ModelSnapshot) -> int:
    whole = model.windows[ALL].view
    return max(whole.pairs, predictions_in(whole.counts))


def encodable(value: object) -> object:
    """A file's name that isn't UTF-8 has lone surrogates, which JSON can't carry."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
