"""A scenario's `decision` block: what an agent must show before it is recommended."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from recgym.config import Config
from recgym.errors import suggest
from recgym.experiments.assumptions import PLAUSIBLE
from recgym.experiments.metrics import METRICS, OF_THE_SITE, SEGMENT_METRICS, base_of

_NAMES = [*METRICS, *SEGMENT_METRICS]
_TOLERANCE = "2%"  # of a guardrail that is only named


def _check_metric(name: str) -> str:
    if name.strip().lower() not in _NAMES:
        raise ValueError(f"there is no metric '{name}'. {suggest(name.lower(), _NAMES)}")
    return name.strip().lower()


def _check_assumption(name: str) -> str:
    if name not in PLAUSIBLE:
        raise ValueError(f"'{name}' cannot be varied. {suggest(name, PLAUSIBLE)}")
    return name


def _parse_share(value: Any) -> float:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(f"{value!r:.60} is not a share; write it like 2% or 0.02") from None
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise ValueError(f"{text} could be {text}% or {100 * number:g}%; write it with a % sign")
    return number


MetricName = Annotated[str, AfterValidator(_check_metric), WithJsonSchema({"enum": _NAMES})]
_Assumption = Annotated[
    str, AfterValidator(_check_assumption), WithJsonSchema({"enum": list(PLAUSIBLE)})
]
_Share = Annotated[
    float,
    Field(ge=0),
    BeforeValidator(_parse_share),
    WithJsonSchema({"type": ["number", "string"]}),
]


class Decision(Config):
    baseline: str | None = Field(None, description="The agent to beat: what runs today.")
    metric: MetricName = Field("clicks_per_reader", description="What is to be improved.")
    least_lift: _Share = Field(0.01, description="The least gain worth shipping, such as 2%.")
    guardrails: dict[MetricName, _Share] = Field(
        {}, description="By how much each metric may worsen. In a list, each may by 2%."
    )
    vary: Literal["all"] | tuple[_Assumption, ...] = Field(
        "all", description="The parameters to vary; by default, all the assumed ones."
    )
    ranges: dict[_Assumption, Annotated[tuple[float, ...], Field(min_length=1, max_length=20)]] = (
        Field({}, description="Values to try in place of a plausible range.")
    )
    refits: int = Field(0, ge=0, le=100, description="Bootstrap refits of a fitted world.")

    @field_validator("guardrails", mode="before")
    @classmethod
    def _allow_names_alone(cls, guardrails: Any) -> Any:
        if isinstance(guardrails, str):
            guardrails = [guardrails]
        if not isinstance(guardrails, list | tuple):
            return guardrails
        blocks = (
            each if isinstance(each, dict) else {str(each): _TOLERANCE} for each in guardrails
        )
        return {name: block[name] for block in blocks for name in block}

    @field_validator("vary", mode="before")
    @classmethod
    def _check_names(cls, names: Any) -> Any:
        if names == "all":
            return names
        listed = names if isinstance(names, list | tuple) else [names]
        return tuple(_check_assumption(str(name)) for name in listed)

    @model_validator(mode="after")
    def _check_testable(self) -> Self:
        if base_of(self.metric) in OF_THE_SITE:
            raise ValueError(
                f"no real A/B test could be sized for {self.metric}, so it can only be a guardrail"
            )
        return self
