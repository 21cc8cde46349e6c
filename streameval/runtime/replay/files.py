"""Files as the source of an evaluation."""

from collections.abc import Sequence

from streameval.config.config import Config
from streameval.config.inputs import FILES
from streameval.engine.engine import Engine
from streameval.events.raw import Column
from streameval.files.opener import Opener, shown_name
from streameval.runtime.replay.joining import join_files
from streameval.runtime.replay.rejects import Rejects
from streameval.runtime.replay.sorting import Sorting
from streameval.runtime.replay.source import Account, join_summary
from streameval.runtime.replay.stream import Stream


class Files:
    """A `Source`."""

    def __init__(
        self, config: Config, paths: Sequence[str], opener: Opener, sorting: Sorting
    ) -> None:
        self._config, self._opener, self._sorting = config, opener, sorting
        self._paths, self._labels = paths, config.reading.labels
        self._join, self._rejects = config.join_specs().get(FILES), Rejects("row")

    def start(self, engine: Engine) -> bool:
        seen: set[Column] = set()
        self._streams = [
            Stream(self._config, engine, own, self._rejects, self._opener, seen)
            for own in self._config.inputs.values()
        ]
        self._started = self._streams[0].start(self._paths, self._sorting)
        return self._started.timed

    def count(self, engine: Engine) -> Account:
        streams, activity = self._streams, None
        if self._join:
            labels = streams[1].start(self._labels, self._sorting)
            activity = join_files(self._join, engine, self._started, labels)
        else:
            for lot in self._started.lots:
                engine.feed([lot.events, *lot.others])
                engine.add_samples(lot.samples)
        notes = [join_summary(activity, has_all_predictions=True)] if activity else []
        notes += [note for stream in streams for note in stream.notes]
        if ignored := sum(stream.ignored for stream in streams):
            notes.append(f"ignored by --where: {ignored:,}")
        found = [stream.findings() for stream in streams]
        sides = (", ".join(map(shown_name, own[:3])) for own in (self._paths, self._labels))
        return Account(
            names=[shown_name(path) for path in (*self._paths, *self._labels)],
            end=engine.newest if self._join else streams[0].newest,
            rejects=self._rejects,
            rejected_ratio=max(stream.rejected_ratio for stream in streams),
            ignored=ignored,
            join=activity,
            notes=notes,
            caveats=[caveat for own in found for caveat in own.caveats],
            samples=streams[0].samples,
            guessed={
                side: own.guessed for side, own in zip(sides, found, strict=False) if own.guessed
            },
        )
