"""The losses of a row of typed_attempts."""

from forecast_assets.store.views.scores import CHOICE, NUMERIC

CHOICE_BRIER, CRPS = CHOICE.loss, NUMERIC.loss
