import json

import pytest

from metarl.config.resolving import resolve_config
from metarl.errors import UsageError
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import metarl, train, without_curves

TEXT = json.dumps({"benchmark": "bandit", "inner_lr": 0.25, "init_from": "é"}, indent=2)


def resolve(tmp_path, content, **flags):
    path = tmp_path / "settings.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_config(flags, path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_works_as_editors_save_it(tmp_path, encoding):
    text = TEXT.replace("\\u00e9", "é").replace("\n", "\r\n") + "\r\n"
    config = resolve(tmp_path, text.encode(encoding))
    assert (config.benchmark, config.inner_lr, config.init_from) == ("bandit", 0.25, "é")


def test_an_ml1_class_takes_its_own_preset_or_the_shared_one():
    names = ("reach", "push", "pick-place", "soccer")
    reach, push, pick, soccer = (resolve_config({"benchmark": f"ml1-{name}"}) for name in names)
    assert pick.parts == soccer.parts != reach.parts
    assert push.parts == soccer.parts | {"inner_lr": 0.06, "max_kl": 0.03} != soccer.parts
    assert reach.correction_ratios == push.correction_ratios == soccer.correction_ratios == "linear"


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    text = '{"benchmark": "bandit", "seed": 3, "inner_lr": 0.25, "hidden_sizes": [7]}'
    config = resolve(tmp_path, text, inner_lr=0.5)
    assert (config.seed, config.inner_lr, config.hidden_sizes) == (3, 0.5, (7,))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"iner_lr": 1}', "did you mean 'inner_lr'"),
        ('{"inner-lr": 1}', "did you mean 'inner_lr'"),
        ('{"seed": 1, "seed": 2}', "'seed' is set twice"),
        ('{"seed": "1"}', "--seed must be a whole number"),
        ('{"seed": true}', "--seed must be a whole number"),
        ('{"seed": null}', "--seed must be a whole number"),
        ('{"inner_lr": NaN}', "--inner-lr must be a finite number"),
        ('{"inner_lr": 1' + "0" * 400 + "}", "--inner-lr must be at most"),
        ('{"hidden_sizes": 64}', "--hidden-sizes must be a list"),
        ('{"learn_inner_lr": "false"}', "must be true or false"),
        ('{"seed": 1,\n}', "not valid JSON.* line "),
        ("", "not valid JSON"),
        ("[]", "expected one JSON object"),
        ('{"init_from": "é"}'.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=f"settings.json.*{cause}"):
        resolve(tmp_path, text)


def test_a_runs_config_json_repeats_it_and_serves_another_algorithm(tmp_path):
    with without_curves():
        first = train(tmp_path / "first", "--seed", 5, "--evaluate-every", 1, benchmark="bandit")
        again = ["train", "--config", first / "config.json", "--out"]
        assert metarl(*again, tmp_path / "second") == 0
        assert metarl(*again, tmp_path / "promp", "--algo", "promp") == 0
    assert outcome(tmp_path / "second") == outcome(first)
    assert (tmp_path / "second/config.json").read_text() == (first / "config.json").read_text()


def test_a_preset_may_depend_on_the_policy():
    gru, transformer = (
        resolve_config({"benchmark": "arms", "algo": "rl2", "policy": policy})
        for policy in ("gru", "transformer")
    )
    assert transformer.learning_rate < gru.learning_rate
