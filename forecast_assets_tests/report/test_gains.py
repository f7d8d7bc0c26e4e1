from forecast_assets.report.papers.gains import as_gains, with_gain


def test_a_fall_in_brier_is_a_positive_gain():
    rows = as_gains("context_ensemble", [{"difference": -0.02, "low": -0.03, "high": 0.01}])
    assert [rows[0][name] for name in ("gain", "low", "high")] == [0.02, -0.01, 0.03]
    assert with_gain("context_ensemble", ["n", "difference", "low"], rows) == ["n", "gain", "low"]


def test_what_is_no_change_in_brier_keeps_its_sign():
    terms = [{"term": term, "estimate": 0.2, "low": 0.1, "high": 0.3} for term in ("intercept", "no_context")]
    rows = as_gains("snapshot_model", terms)
    assert [(row["gain"], row["estimate"], row["low"]) for row in rows] == [(None, 0.2, 0.1), (-0.2, None, -0.3)]
    assert with_gain("snapshot_model", ["estimate"], rows) == ["gain", "estimate"]
    assert as_gains("prompt_versions", [{"measure": "probability", "estimate": 0.1}])[0]["estimate"] == 0.1
    assert with_gain("prompt_length", ["estimate"], as_gains("prompt_length", terms)) == ["estimate"]
