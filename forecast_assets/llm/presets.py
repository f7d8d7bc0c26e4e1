"""From a model's name and the user's table to complete settings, and what follows from those."""

import ipaddress
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from forecast_assets.errors import ForecastError
from forecast_assets.llm.catalogue import EMBEDDED_MODELS, EMBEDDED_RELEASED, OPENAI_MODELS, RETIRED_OPENAI_MODELS
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import nearest


class ModelPreset(NamedTuple):
    base_url: str
    api_key_env: str | None = None
    context_tokens: int | None = None


PRESETS = {
    "openai": ModelPreset("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": ModelPreset("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    # Ollama's default window on a small machine. It cuts a longer prompt without saying so.
    "ollama": ModelPreset("http://127.0.0.1:11434/v1", context_tokens=4096),
}

_EMBEDDED_CONTEXT_TOKENS = 8192
_USD_PER_SEARCH = 0.01
_SEARCHING_MODEL = re.compile(r"sonar|:online|-search(-|$)|deep-?research|compound", re.IGNORECASE)
_SEARCHING_OPTION = re.compile(r"web_search|google_search|enable_search|search_parameters|'id': 'web'")


def resolve(name: str, configured: Mapping[str, ModelSettings]) -> ModelSettings:
    """The settings of a configured, catalogued or built-in model, with every default filled in."""
    if name not in configured and name not in OPENAI_MODELS and name not in EMBEDDED_MODELS:
        raise ForecastError(_unknown(name, configured))
    if not name.strip() or re.search(r"[/|@]", name):
        raise ForecastError(f'The model name `{name}` cannot be empty or hold /, | or @. Put its id in model = "...".')
    given = configured.get(name, ModelSettings())
    built_in = name in EMBEDDED_MODELS and not (given.model or given.provider or given.base_url)
    defaults = _embedded_defaults(name, given) if given.local or built_in else _remote_defaults(name, given)
    settings = given.model_copy(update={key: value for key, value in defaults.items() if getattr(given, key) is None})
    if (settings.usd_per_million_input is None) != (settings.usd_per_million_output is None):
        raise ForecastError(f"models.{name}: set both `usd_per_million_input` and `usd_per_million_output`.")
    return settings


def _unknown(name: str, configured: Mapping[str, ModelSettings]) -> str:
    if ended := RETIRED_OPENAI_MODELS.get(name):
        return f"OpenAI retired `{name}` on {ended}. {nearest(name, OPENAI_MODELS)}"
    choices = nearest(name, {*configured, *OPENAI_MODELS, *EMBEDDED_MODELS})
    return f"There is no model `{name}`. {choices}\nAny other model needs a [models.NAME] table in forecast.toml."


def _embedded_defaults(name: str, given: ModelSettings) -> dict[str, Any]:
    local = given.local or EMBEDDED_MODELS[name]
    released = EMBEDDED_RELEASED if local in EMBEDDED_MODELS.values() else None
    return {"local": local, "released": released, "context_tokens": _EMBEDDED_CONTEXT_TOKENS}


def _remote_defaults(name: str, given: ModelSettings) -> dict[str, Any]:
    by_address = {None: "openai"} | {preset.base_url: provider for provider, preset in PRESETS.items()}
    provider = given.provider or by_address.get(given.base_url)
    defaults: dict[str, Any] = {"model": given.model or name, "provider": provider}
    if provider is None:
        return defaults
    preset = PRESETS[provider]
    defaults |= {"base_url": preset.base_url, "context_tokens": preset.context_tokens}
    # A provider's key goes to another address only if the user names its variable.
    if given.base_url in (None, preset.base_url):
        defaults["api_key_env"] = preset.api_key_env
    if provider == "openai":
        # OpenAI's own clients read this variable, and then OPENAI_API_KEY belongs to that address.
        defaults["base_url"] = os.environ.get("OPENAI_BASE_URL", "").rstrip("/") or preset.base_url
        if listing := OPENAI_MODELS.get(defaults["model"]):
            for key in ("released", "usd_per_million_input", "usd_per_million_output"):
                defaults[key] = getattr(listing, key)
    return defaults


def searches_the_web(settings: ModelSettings) -> bool:
    """Whether the model can look up what happened after a case's `as_of`."""
    return bool(
        settings.web_search
        or _SEARCHING_MODEL.search(settings.model or "")
        or _SEARCHING_OPTION.search(repr(settings.extra_body))
    )


def identity(settings: ModelSettings) -> dict[str, Any]:
    """The settings that can change an answer. Unset ones are left out, so that a new setting moves no version."""
    keys = ("model", "local", "reasoning_effort", "temperature", "max_tokens", "context_tokens", "extra_body")
    return {key: value for key in keys if (value := getattr(settings, key)) not in (None, {})}


def price_of(settings: ModelSettings, input_tokens: int, output_tokens: int, searches: int = 0) -> float | None:
    """Dollars for one call: 0 for an embedded model, and None for one with no prices."""
    if settings.local:
        return 0.0
    per_input, per_output = settings.usd_per_million_input, settings.usd_per_million_output
    if per_input is None or per_output is None:
        return None
    per_search = settings.usd_per_search
    if per_search is None:
        per_search = _USD_PER_SEARCH if per_input or per_output else 0
    return (input_tokens * per_input + output_tokens * per_output) / 1e6 + searches * per_search


def runs_on_this_machine(settings: ModelSettings) -> bool:
    """Whether the model is embedded or served on loopback."""
    host = urlsplit(settings.base_url or "").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return bool(settings.local) or host == "localhost"
