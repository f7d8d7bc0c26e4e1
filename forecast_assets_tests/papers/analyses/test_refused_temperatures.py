from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.report.caveats import caveats
from forecast_assets.report.results import Results


def test_temperatures_that_the_model_refused_are_not_compared(planted):
    world = planted(60)
    refused = [{"temperature_refused": True}] * world.size
    world.add("a/warm", "conversation", world.scoring(), refused)
    world.add("a/cold", "conversation", world.scoring(0.05), refused, temperature=0.3)
    world.add("b/warm", "conversation", world.scoring())
    world.add("b/cold", "conversation", world.scoring(0.05), temperature=0.3)
    world.analyse()
    rows = world.rows("sweeps", by="model")
    assert rows["a"]["verdict"].startswith("undecided: the model refused the temperature")
    assert (rows["a"]["difference"], rows["a"]["tuned"], rows["b"]["verdict"]) == (None, None, "b/warm is better")
    evaluate(world.home)
    assert "since it refused theirs: a/cold." in " ".join(caveats(Results(world.home), []))
