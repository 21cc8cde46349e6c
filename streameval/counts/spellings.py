"""Decides whether spellings such as `Spam` and `spam` are one class or different classes.

Labels with the same *plain form* (without case, quotes or a final full stop) count as one class,
until the true and predicted labels show that the model tells them apart. A *pair* is one event's
true and predicted label. A spelling is *apart* if it counts as a class of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from streameval.caveat import FEW
from streameval.events.labels import LabelSpec, plain_form

#: Spellings of one class beyond this number count as its first spelling.
MAX_SPELLINGS = 8
#: Chance exceeds these values of chi-squared once in 100 tests, and about once in 100,000.
_LIKELY, _SURE = 6.6, 20
#: With this many correct pairs for each of two spellings, neither can be a typo.
_ENOUGH = 10
#: A spelling that is so many times rarer than the others is split off only on sure evidence.
_RARE_RATIO = 20


@dataclass
class Spelling:
    """One spelling of a class, with counts of the pairs whose two labels are both in that class."""

    name: str
    #: How many pairs have this spelling on both sides, as truth only, and as prediction only.
    agreed: int = 0
    only_true: int = 0
    only_predicted: int = 0
    #: How many pairs the class had when this spelling first appeared. It is 0 unless the model had
    #: by then been read without problems for a long time.
    late_by: int = 0
    #: The value of `pairs` when this spelling was last decided to be merged.
    counted: int = 0
    status: Literal["merged", "apart", "surely apart"] = "merged"

    @property
    def pairs(self) -> int:
        return self.agreed + self.only_true + self.only_predicted

    @property
    def is_apart(self) -> bool:
        return self.status != "merged"


#: The spellings that share a plain form. The first is the class's name, and is never apart.
Group = list[Spelling]


class Spellings:
    """The spellings of one model's classes, and the evidence for merging or separating them.

    >>> spellings = Spellings(LabelSpec())
    >>> [spellings.key(name) for name in ("Spam", "spam.", "LABEL_1", "Yes", "A", "a")]
    ['spam', 'spam', '1', '1', 'A', 'a']
    """

    def __init__(self, spec: LabelSpec) -> None:
        self._spec = spec
        #: By plain form, for the classes that have more than one spelling.
        self.groups: dict[str, Group] = {}
        #: The pairs that were counted as one class, and whose spellings were told apart later.
        self.misjudged = 0
        #: The plain forms of the groups that have had events since the last decision.
        self._changed: set[str] = set()
        #: The spellings that another model or a worker has found to be "surely apart".
        self._sure: set[str] = set()
        self._was_only_class = False

    def plain(self, name: str) -> str:
        """Return the plain form of a name, after the model's aliases."""
        if self._spec.is_exact:
            return name
        spec, aliases = self._spec, self._spec.alias_keys
        form = plain_form(name, spec.text_labels)
        if (target := aliases.get(form)) is None:
            return form
        return target if (form := plain_form(target, spec.text_labels)) in aliases else form

    def key(self, name: str) -> str:
        """Return what all spellings of one class share. The key of a key is that key."""
        form = self.plain(name)
        apart = [each.name for each in self.groups.get(form, ()) if each.is_apart]
        if not apart:
            return form
        return name if name in apart else self.groups[form][0].name

    def keep_apart(self, first: str, name: str) -> None:
        """Record that two names with the same plain form are known to be different classes."""
        group = self.groups.setdefault(self.plain(name), [Spelling(first)])
        group.append(Spelling(name, status="surely apart"))

    def find(self, name: str) -> Spelling | None:
        group = self.groups.get(self.plain(name), ())
        return next((each for each in group if each.name == name), None)

    def add(self, first: Spelling, name: str) -> Spelling | None:
        """Record a further spelling of a class. `first` starts its group, if it has none yet."""
        group = self.groups.setdefault(form := self.plain(name), [first])
        self._changed.add(form)
        if self.find(name) is None and len(group) < MAX_SPELLINGS:
            group.append(Spelling(name))
        return self.find(name)

    def prefer(self, spelling: Spelling) -> None:
        """Name a class by this spelling, if it is shorter or in lower case and none is apart."""
        group = self.groups[self.plain(spelling.name)]
        plainest = min(group[0].name, spelling.name, key=lambda n: (len(n), n != n.lower()))
        if plainest == spelling.name and not any(each.is_apart for each in group):
            group.sort(key=lambda each: each is not spelling)

    def count(self, truth: str, prediction: str, pairs: int) -> None:
        """Count some pairs whose true and predicted labels have the same plain form."""
        true, predicted = self.find(truth), self.find(prediction)
        if true and true is predicted:
            true.agreed += pairs
        elif true and predicted:
            true.only_true += pairs
            predicted.only_predicted += pairs
        self._changed.add(self.plain(truth))

    def absorb(self, other: Spelling) -> None:
        """Add the counts that another model or a worker has for a spelling."""
        if spelling := self.find(self._spec.class_key(other.name)):
            spelling.agreed += other.agreed
            spelling.only_true += other.only_true
            spelling.only_predicted += other.only_predicted
            spelling.late_by = spelling.late_by or other.late_by
            form = self.plain(spelling.name)
            if other.status == "surely apart" and spelling is not self.groups[form][0]:
                self._sure.add(spelling.name)
            self._changed.add(form)

    def decide(self, is_only_class: bool) -> list[Spelling]:
        """Merge or separate each spelling as its counts suggest, and return those that changed.

        If spellings disagree in most of their pairs, they vary at random, so only sure evidence
        separates them. A model's only class is split if its true labels have several spellings.
        """
        if not self._changed and is_only_class == self._was_only_class:
            return []
        self._was_only_class = is_only_class
        others = [each for group in self.groups.values() for each in group[1:]]
        is_random = sum(each.pairs for each in others) > 2 * sum(each.agreed for each in others)
        changed = []
        for form, group in self.groups.items():
            if form not in self._changed and not any(each.status == "apart" for each in group):
                continue
            must_part = (
                is_only_class and sum(each.agreed + each.only_true > 0 for each in group) > 1
            )
            for each in group[1:]:
                was_apart = each.is_apart
                if each.name in self._sure:
                    each.status = "surely apart"
                elif each.status != "surely apart":
                    each.status = _status(each, group, is_random, must_part)
                if each.is_apart != was_apart:
                    changed.append(each)
                if not each.is_apart:
                    each.counted = each.pairs
        self._changed = set()
        return changed

    def merged(self) -> Iterator[tuple[str, str]]:
        """Yield each spelling that counts as another, together with that other."""
        for first, *others in self.groups.values():
            yield from ((each.name, first.name) for each in others if not each.is_apart)

    def dump(self) -> list[Group]:
        return [list(map(replace, group)) for group in self.groups.values()]

    def load(self, groups: Iterable[Group], misjudged: int) -> None:
        """Restore saved spellings into a new object, for another one to absorb."""
        self.groups, self.misjudged = {group[0].name: group for group in groups}, misjudged


def pairs_of(group: Iterable[Spelling]) -> int:
    return sum(each.agreed + each.only_true for each in group)


def _status(
    spelling: Spelling, group: Group, is_random: bool, must_part: bool
) -> Literal["merged", "apart", "surely apart"]:
    """Test, in a 2 by 2 table, whether the predicted spelling follows the true spelling."""
    total = pairs_of(group)
    # The table's cells: this spelling on both sides, only as truth, only as prediction, on neither.
    both, missed, added = spelling.agreed, spelling.only_true, spelling.only_predicted
    neither = total - spelling.pairs
    if _is_sudden_change(spelling, total):
        return "surely apart"
    # The sum is sensitivity plus specificity: 1 by chance, and 2 if the spellings always agree.
    if min(both, neither) > 0 and both / (both + missed) + neither / (neither + added) >= 1.5:
        margins = (both + missed) * (both + added) * (neither + missed) * (neither + added)
        chi_squared = total * (both * neither - missed * added) ** 2 / margins
        if chi_squared >= _SURE and min(both, neither) >= _ENOUGH:
            return "surely apart"
        is_common = min(both, neither) * _RARE_RATIO >= max(both, neither)
        if chi_squared >= min(total, _LIKELY) and is_common and not is_random:
            return "apart"
    return "apart" if must_part else "merged"


def _is_sudden_change(spelling: Spelling, total: int) -> bool:
    """Tell whether a model has begun to predict a class in a spelling that no true label has.

    Whoever uses its predictions is unlikely to know the new spelling, so it must count as wrong.
    """
    since, uses = total - spelling.late_by, spelling.only_predicted
    if not spelling.late_by or uses < _SURE or uses < spelling.pairs:
        return False
    expected_before = spelling.late_by * uses / since
    return expected_before >= _SURE and uses > FEW * since
