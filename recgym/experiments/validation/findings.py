"""The marks of a validation, as plain sentences."""

from recgym.experiments.grounds import Grounds
from recgym.experiments.validation.figures import Figure
from recgym.experiments.validation.held_out import HeldOut
from recgym.experiments.validation.marks import CHECKS, Mark
from recgym.experiments.vouching import DEPARTURES, find_obstacles, is_checked
from recgym.simulators import Simulator
from recgym.simulators.verdict import BLIND_LOG, FAILED, NOT_MEASURED, PASSED

_OPENINGS = {
    PASSED: "It can say",
    FAILED: "It cannot be relied on to say",
    NOT_MEASURED: "The log did not allow a check of whether it can say",
}
_USUAL_METRICS = ("ctr", "clicks_per_reader", "retention")


def conclude(world: Simulator) -> list[str]:
    """The count of a validated world's marks, and then what a verdict will make of them."""
    words, grounds = list(world.checks.values()), Grounds.of(world)
    failed = [name for name in world.checks if world.checks[name] == FAILED]
    count = f"It passed {words.count(PASSED)} of the {words.count(PASSED) + len(failed)} checks"
    count += " that could be measured" * (NOT_MEASURED in words)
    sentences = [f"{count}, and failed {', '.join(failed)}." if failed else f"{count}."]
    usable = []
    for metric in _USUAL_METRICS:
        if obstacles := find_obstacles(grounds, metric, {}, has_incumbent=False):
            sentences.append(f"It cannot compare policies on {metric}: {obstacles[0]}.")
        elif not is_checked(grounds, metric):
            sentences.append(f"Too little was measured to vouch for it on {metric}.")
        else:
            usable.append(metric)
    subjects = [own.subject for own in DEPARTURES.values() if set(own.checks) & set(failed)]
    limit = f", unless they differ much in {' or '.join(subjects)}" if subjects else ""
    if usable:
        sentences.insert(1, f"It can compare policies on {', '.join(usable)}{limit}.")
    if not grounds.knows_incumbent:
        sentences.append(f"It cannot tell whether a policy beats logged: {BLIND_LOG}.")
    return sentences


def state_findings(figures: dict[str, Figure], marks: dict[str, Mark], days: HeldOut) -> list[str]:
    sentences = [f"It was checked on {days.window}, under the old policy only."]
    auc = figures["auc"]
    if not auc.lack:
        verb = "can" if marks["auc"].word == PASSED else "cannot"
        among = ", against inferred candidates" if days.events.clicked.all() else ""
        sentences.append(
            f"It {verb} tell which article a reader will click better than a trending list does: "
            f"AUC {auc.value:.3f} against {auc.baseline:.3f}{among}."
        )
    answers: dict[str, list[str]] = {word: [] for word in _OPENINGS}
    for name, check in CHECKS.items():
        word, limit, _ = marks[name]
        figure = f" ({name} {figures[name].value:.3f}, limit {limit:.3f})"
        answers[word].append(check.question + figure * (word == FAILED))
    return sentences + [
        f"{_OPENINGS[word]} {'; '.join(answers[word])}." for word in answers if answers[word]
    ]
