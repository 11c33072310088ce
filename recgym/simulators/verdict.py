"""What a world can and cannot answer, from its validation and from what it assumes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recgym.simulators.world import Simulator

PASSED, FAILED, NOT_MEASURED = "passed", "failed", "not measured"  # the marks of a check
BLIND_LOG = "a log with no order and no random traffic cannot show what the incumbent knew"

_IF_ONLY_CLICKED = (
    "It cannot say what CTR a policy will get, only how policies compare: the share of requests "
    "with a click is assumed, and a higher one narrows every difference. Such a log also says "
    "little of how articles compare that were seldom shown side by side."
)
_IF_ASSUMED = {
    "candidates": (
        "It cannot say how much worse than the old policy a careless one would be: the "
        "candidates are assumed to be what the old policy showed."
    ),
    "position_decay": "It cannot say what the order within a slate is worth: that is assumed.",
    "times_seen": "It cannot say what showing an article again costs: fatigue is assumed.",
    "taste": "It cannot say what personalising is worth: the log did not show readers' tastes.",
    "return_rates": "It cannot say how often readers return: the log had too few returns.",
    "churn": "It cannot say how many readers leave for good: churn is assumed.",
}
_LONG_RUN = {
    "disappointment": "a visit with no click",
    "skip_aversion": "a run of requests with no click",
    "bounce_aversion": "clickbait",
    "monotony_aversion": "a narrow feed",
}


def state_verdict(world: "Simulator") -> list[str]:
    if world.appeal_network is None:
        return [
            "It can show how policies behave under the mechanisms that its recipe states.",
            "It cannot say what they would do on a real site: all of it is made up.",
        ]
    unchecked = (
        "It has not been checked against later days. Run `recgym validate` before you trust it."
    )
    sentences = [*(world.findings or [unchecked])]
    if world.posterior.evidence == "none":
        sentences.append(
            f"Short of a backtest, it cannot say what beats the old policy: {BLIND_LOG}."
        )
    sentences += [_IF_ONLY_CLICKED] if world.parameters.click_share else []
    sentences += [_IF_ASSUMED[name] for name in _IF_ASSUMED if name not in world.fitted]
    if unknown := [_LONG_RUN[name] for name in _LONG_RUN if name not in world.fitted]:
        sentences.append(
            f"It cannot say whether {' or '.join(unknown)} drives readers away: the log could not "
            "tell, and unless you assume otherwise the world has no such effect."
        )
    sentences.append(
        "It cannot speak for articles that the site never showed, or for a new layout."
    )
    return sentences
