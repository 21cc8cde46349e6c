"""What an engine should hold, as plain lists of events. It shares no code with the engine."""

from dataclasses import dataclass, field

OTHER, MISSING = "__other__", "__missing__"
HORIZON = 600
#: A change of one of these moves what was counted, which then can't be corrected any more.
COUNTING = (
    *("window", "ignore_case", "aliases", "max_classes"),
    *("positive", "segment", "max_segment_values"),
)


@dataclass
class Pair:
    truth: str
    prediction: str
    right: bool
    time: float
    weight: float
    #: The score, and whether the truth was the positive class. None without a score.
    scored: tuple[float, bool] | None
    #: None if it was counted without the segment.
    region: str | None
    windows: set[str]
    is_final: bool = False
    #: How many times its model had freed places when it was counted.
    era: int = 0
    #: Of its prediction.
    id: object = None
    made: float = 0
    value: float | None = None
    #: Its fixed cost, and its cost per value. None once the costs have changed.
    cost: tuple[float, float] | None = None
    #: Whether pairs of its model were judged anew while it was there, so that no value is sure.
    was_rejudged: bool = False
    #: Of a multi-label model: each tag, whether it is true, and whether it is predicted.
    tags: list[tuple[str, bool, bool]] | None = None


@dataclass
class PlainModel:
    pairs: list[Pair] = field(default_factory=list)
    #: Those that have a place, in the order in which they got it.
    classes: list[str] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    #: The classes and regions that have come lately, and the era in which each got its place.
    seen: set[str] = field(default_factory=set)
    since: dict[str, int] = field(default_factory=dict)
    era: int = 0
    #: The classes that only corrections have had. They count as seen once --retire-after is set.
    undated: set[str] = field(default_factory=set)

    def place(self, places, name, most):
        self.undated.discard(name)
        self.seen.add(name)
        if name not in places and (len(places) < most or name == MISSING):
            places.append(name)
            self.since.setdefault(name, self.era)
        return name if name in places else OTHER

    def fold(self, pair, names):
        for key in ("truth", "prediction", "region"):
            if getattr(pair, key) in names and (key, pair.region) != ("region", MISSING):
                setattr(pair, key, OTHER)
        if pair.tags:
            pair.tags = [(OTHER if tag in names else tag, *rest) for tag, *rest in pair.tags]

    def within(self, window, now):
        pairs = [pair for pair in self.pairs if window == "all" or window in pair.windows]
        if window.startswith("last_"):
            return pairs[-int(window.removeprefix("last_")) :]
        if window.endswith("m"):
            width = int(window.removesuffix("m"))  # a sixtieth of it, in seconds
            return [pair for pair in pairs if now // width - pair.time // width < 60]
        return pairs


@dataclass
class Request:
    """What a join has seen of one id."""

    prediction: dict | None = None
    labels: list[dict] = field(default_factory=list)
    pair: Pair | None = None
    has_default: bool = False
    #: A second model's prediction for this id.
    shadow: "Request | None" = None

    def both(self):
        return [self, self.shadow] if self.shadow else [self]


def price_of(costs, truth, prediction):
    cost = costs.get(truth, {}).get(prediction, 0)
    return (cost.get("fixed", 0), cost.get("per-value", 0)) if isinstance(cost, dict) else (cost, 0)


def has_tags(model):
    return model.startswith("tags")


def as_set(label):
    return sorted(label) if isinstance(label, list) else [label]


def with_challengers(events):
    for event in events:
        yield event
        if "q" in event:
            unscored = {key: value for key, value in event.items() if key != "p"}
            yield unscored | {"model": event["model"] + "/q", "y_pred": event["q"]}


def _rejudge(pairs):
    """A mistake between two classes that are now one is right. Many show that all were misread."""
    mended = [
        p for p in pairs if not (p.tags is not None or p.right) and p.truth == p.prediction != OTHER
    ]
    were_misread = sum(p.weight for p in mended) > 0.01 * sum(p.weight for p in pairs)
    for pair in mended:
        pair.right = True
    for pair in pairs if mended else ():
        pair.was_rejudged = True
        if were_misread:
            pair.scored = pair.cost = None


class Plain:
    def __init__(self, settings):
        self.settings = settings
        self.models, self.requests = {}, {}
        self.rejected = 0

    def add_pairs(self, events):
        for event in map(self._read, with_challengers(events)):
            if model := self._admit(event["model"]):
                model.pairs.append(self._pair(model, event, event["y_true"], event["ts"]))

    def add_predictions(self, events):
        for event in map(self._read, with_challengers(events)):
            if model := self._admit(event["model"]):
                for label in as_set(event["y_pred"]):
                    self._place_class(model, label)
                self._place_region(model, event["region"])
                request = self.requests.setdefault(event["id"], Request())
                if request.prediction:
                    request.shadow = Request(labels=request.labels)
                    request = request.shadow
                request.prediction = event
                self._join(request)

    def add_labels(self, events):
        for event in map(self._read, events):
            request = self.requests.setdefault(event["id"], Request())
            request.labels.append(event)
            for side in request.both():
                self._join(side)

    def score_again(self, events):
        """These ids start afresh. Their earlier pairs stay as they are."""
        for event in events:
            del self.requests[event["id"]]
        self.add_predictions(events)

    def advance(self, now):
        """Give the default label to the predictions whose horizon has passed."""
        every = (side for request in self.requests.values() for side in request.both())
        waiting = [side for side in every if side.prediction and not side.pair]
        for request in sorted(waiting, key=lambda side: side.prediction["ts"]):
            if self.settings["default_label"] and request.prediction["ts"] + HORIZON < now:
                time = request.prediction["ts"] + HORIZON
                self._count(request, self.settings["default_label"], time)
                request.has_default = True

    def forget_sightings(self):
        for model in self.models.values():
            model.seen.clear()

    def retire_the_unseen(self):
        for name, model in list(self.models.items()):
            undated, model.undated = model.undated, set()
            if not model.seen:
                for pair in self.models.pop(name).pairs:
                    pair.is_final = True
            elif gone := {*model.classes, *model.regions} - {
                *model.seen,
                *undated,
                self.settings["positive"],
            }:
                model.classes = [each for each in model.classes if each not in gone]
                model.regions = [each for each in model.regions if each not in gone]
                model.since = {key: era for key, era in model.since.items() if key not in gone}
                model.era += 1
                for pair in model.pairs:
                    model.fold(pair, gone)

    def merge(self, other):
        for name, theirs in other.models.items():
            if model := self._admit(name, len(theirs.pairs)):
                self._absorb(model, theirs)

    def reconfigure(self, settings):
        before, self.settings = self.settings, settings
        for name, old in self.models.items():
            self.models[name] = PlainModel(since=old.since, era=old.era)
            self._absorb(self.models[name], old)
            self.models[name].undated = old.undated
            _rejudge(self.models[name].pairs)
            for pair in self.models[name].pairs:
                pair.windows &= self._windows()
                pair.is_final |= any(settings[key] != before[key] for key in COUNTING)
                if settings["positive"] != before["positive"]:
                    pair.scored = None
                if settings["costs"] != before["costs"]:
                    pair.cost = None

    def _absorb(self, model, other):
        classes = {name: self._place_class(model, name) for name in other.classes}
        regions = {name: self._place_region(model, name) for name in other.regions}
        for pair in other.pairs:
            pair.truth = classes.get(pair.truth, OTHER)
            pair.prediction = classes.get(pair.prediction, OTHER)
            if pair.tags:
                pair.tags = [(classes.get(tag, OTHER), *rest) for tag, *rest in pair.tags]
            pair.region = (
                regions.get(pair.region, pair.region) if self.settings["segment"] else None
            )
        model.pairs += other.pairs

    def _read(self, event):
        event = dict(event)
        if event.get("version"):
            event["model"] += f"@{event['version']}"
        for side in event.keys() & {"y_true", "y_pred"}:
            label = event[side]
            event[side] = (
                list(map(self._spelled, label)) if isinstance(label, list) else self._spelled(label)
            )
        region = event.get("region") if self.settings["segment"] else None
        event["region"] = {None: MISSING, "True": "true", 1: "true"}.get(region, region)
        return event

    def _admit(self, name, events=1):
        if name not in self.models and len(self.models) >= self.settings["max_models"]:
            self.rejected += events
            return None
        return self.models.setdefault(name, PlainModel())

    def _join(self, request):
        if not (prediction := request.prediction):
            return
        near = [label for label in request.labels if abs(label["ts"] - prediction["ts"]) <= HORIZON]
        if near and not request.pair:
            self._count(request, near[-1]["y_true"], max(prediction["ts"], near[0]["ts"]))
        elif near and not request.pair.is_final:
            model = self.models[prediction["model"]]
            time, era = request.pair.time, request.pair.era
            if request.has_default and time != prediction["ts"]:
                time = min(time, max(prediction["ts"], near[0]["ts"]))
            dated = set(model.classes) - model.undated
            corrected = self._pair(model, prediction, near[-1]["y_true"], time)
            model.undated = set(model.classes) - dated
            model.fold(corrected, {name for name, since in model.since.items() if since > era})
            corrected.cost = None if request.pair.cost is None else corrected.cost
            vars(request.pair).update(vars(corrected), era=era)

    def _count(self, request, truth, later):
        prediction = request.prediction
        time = prediction["ts"] if self.settings["join_time"] == "prediction" else later
        model = self._admit(prediction["model"])
        request.pair = self._pair(model or PlainModel(), prediction, truth, time)
        if model:
            model.pairs.append(request.pair)
        else:
            request.pair.is_final = True

    def _pair(self, model, event, truth, time):
        judge = self._of_tags if has_tags(event["model"]) else self._of_one_label
        return Pair(
            **judge(model, event, truth),
            value=event.get("v"),
            time=time,
            weight=event.get("w", 1),
            region=self._place_region(model, event["region"]),
            windows=self._windows(),
            era=model.era,
            id=event["id"],
            made=event["ts"],
        )

    def _of_one_label(self, model, event, truth):
        true, predicted = self._class_of(truth), self._class_of(event["y_pred"])
        return {
            "truth": self._place_class(model, truth),
            "prediction": self._place_class(model, event["y_pred"]),
            "right": true == predicted,
            "scored": (event["p"], true == self.settings["positive"]) if "p" in event else None,
            "cost": price_of(self.settings["costs"], true, predicted),
        }

    def _of_tags(self, model, event, truth):
        sides = as_set(truth), as_set(event["y_pred"])
        places = {
            self._class_of(tag): self._place_class(model, tag) for tags in sides for tag in tags
        }
        true, predicted = (set(map(self._class_of, tags)) for tags in sides)
        tags = [(place, tag in true, tag in predicted) for tag, place in places.items()]
        return dict.fromkeys(("truth", "prediction", "scored")) | {
            "right": true == predicted,
            "tags": tags,
        }

    def _windows(self):
        return {
            span if isinstance(span, str) else f"last_{span}" for span in self.settings["window"]
        }

    def _spelled(self, label):
        return label.lower() if self.settings["ignore_case"] else label

    def _class_of(self, label):
        return self.settings["aliases"].get(self._spelled(label), self._spelled(label))

    def _place_class(self, model, label):
        return model.place(model.classes, self._class_of(label), self.settings["max_classes"])

    def _place_region(self, model, region):
        if not self.settings["segment"]:
            return None
        if region == MISSING:
            return MISSING
        return model.place(model.regions, region, self.settings["max_segment_values"])
