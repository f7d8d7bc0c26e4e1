"""The kinds of value that exchanges send, for the adapters' models of their records."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, StringConstraints
from pydantic_core import core_schema

from forecast_assets.utils.clock import as_utc

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


# Siblings share their times, so most are parsed only once.
@lru_cache(maxsize=4096)
def _from_iso(value: str | None) -> datetime | None:
    if not value:
        return None
    moment = datetime.fromisoformat(value)
    # Year 1 means unset, and the last year means never.
    return as_utc(moment) if 1970 < moment.year < 9999 else None


def _from_milliseconds(value: Any) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, int | float) or not value > 1e11:
        raise ValueError("should be Unix milliseconds")
    # People make markets that close in a million years.
    return _EPOCH + timedelta(milliseconds=value) if value < 2.5e14 else None


def _or_blank(number: Any, complaint: str) -> Any:
    """A number, where "" and null are missing. Only a blank calls back into Python, which is slow."""
    blank = core_schema.no_info_after_validator_function(lambda _: None, core_schema.literal_schema(["", None]))
    return GetPydanticSchema(
        lambda _, handler: core_schema.union_schema(
            [handler(number), blank], mode="left_to_right", custom_error_type="number", custom_error_message=complaint
        )
    )


IsoTime = Annotated[
    datetime | None,
    GetPydanticSchema(lambda _, handler: core_schema.no_info_after_validator_function(_from_iso, handler(str | None))),
]
MillisecondTime = Annotated[datetime | None, BeforeValidator(_from_milliseconds)]
Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float | None, _or_blank(Share, "should be a number from 0 to 1")]
Amount = Annotated[float | None, _or_blank(float, "should be a number")]
Count = Annotated[int, Field(ge=0, lt=2**62)] | None
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Record(BaseModel):
    """Unknown fields are ignored, and a field with a default may be missing."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join([stripped for text in texts if text and (stripped := text.strip())])
