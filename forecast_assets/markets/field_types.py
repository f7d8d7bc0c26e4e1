"""The kinds of value that exchanges send, for the adapters' models of their records."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from forecast_assets.utils.clock import as_utc

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _from_iso(value: Any) -> datetime | None:
    if value is None or value == "":
        return None
    if not isinstance(value, str):
        raise ValueError("should be an ISO time")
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


def _blank_is_missing(value: Any) -> Any:
    return None if value == "" else value


IsoTime = Annotated[datetime | None, BeforeValidator(_from_iso)]
MillisecondTime = Annotated[datetime | None, BeforeValidator(_from_milliseconds)]
Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[Share | None, BeforeValidator(_blank_is_missing)]
Amount = Annotated[float | None, BeforeValidator(_blank_is_missing)]
Count = Annotated[int, Field(ge=0, lt=2**62)] | None
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Record(BaseModel):
    """Unknown fields are ignored, and a field with a default may be missing."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(stripped for text in texts if text and (stripped := text.strip()))
