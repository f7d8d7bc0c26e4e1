"""S3, with failures that name their cause. Importing it needs the `scale` extra."""

from typing import Any

from botocore.exceptions import BotoCoreError
from s3fs import S3FileSystem

from forecast_assets.errors import ForecastError


class S3Records(S3FileSystem):
    """An outage must not pass for a missing or damaged file, which is how callers read an OSError."""

    async def _call_s3(self, method: str, *options: Any, **arguments: Any) -> Any:
        try:
            return await super()._call_s3(method, *options, **arguments)
        except (OSError, BotoCoreError) as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
                raise
            # A server's own message may quote the access key, so only its code is shown.
            raise ForecastError(
                f"The records in the bucket `{arguments.get('Bucket')}` cannot be reached: {code or error}.\n"
                "Check records_url and the s3_ settings under [storage], and that the bucket exists."
            ) from None
