import json
import re

import pytest

from metarl.analysis.gradients import exact_gradients, read_mdp
from metarl.errors import UsageError
from tests.analysis.gradients.mdps import ACTION_PICKS_STATE, chain_values, write


def task(transitions=ACTION_PICKS_STATE, rewards=((1, 0), (0, 1)), **more):
    return {"tasks": [{"transitions": transitions, "rewards": rewards, **more}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (task([[[1, 0], [0.5, 0.4]]] * 2), "transitions[0][1] must be probabilities"),
        (task([[[1.5, -0.5], [0, 1]]] * 2), "transitions[0][0] must be probabilities"),
        (task([[[1, 0, 0]] * 2] * 2), "one for each state"),
        (task(rewards=[[1, 0], [1]]), "rewards[1] must be a list of 2, one for each action"),
        (task(rewards=[[1, float("nan")], [1, 0]]), "rewards[0][1] must be a finite number"),
        (task(name="left"), "tasks[0] has an unknown key 'name'"),
        ({"tasks": [{"rewards": []}]}, "tasks[0] lacks transitions"),
        ({"tasks": []}, "at least one entry"),
        ({"tasks": [3]}, "must be a JSON object"),
        ({"logits": [[0, "1"], [0, 0]]}, "logits[0][1] must be a finite number"),
        ({"logits": [0, 1]}, "logits[0] must be a list"),
        ({"horizon": 1.5}, "whole number"),
        ({"horizon": True}, "horizon must be"),
        ({"episodes_per_task": 0}, "at least 1"),
        ({"start_state": 2}, "from 0 to 1"),
        ({"inner_lr": -1}, "at least 0"),
        ({"inner_lr": 10**400}, "finite number"),
        ({"normalize_inner_advantages": "false"}, "true or false"),
        ({"horizn": 2}, "did you mean 'horizon'"),
        ({"horizon": 30}, "too large"),
        ({"horizon": 10**12}, "too large"),
        ({"episodes_per_task": 1000}, "too large"),
        ({"inner_steps": 50}, "too large"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(changes, message, tmp_path):
    with pytest.raises(UsageError, match=re.escape(message)):
        exact_gradients(write(tmp_path, chain_values(**changes)), ["maml"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"horizon": "\xe9"}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"horizon": 1, "horizon": 2}', "set twice"),
        (None, "cannot read"),
    ],
)
def test_a_file_that_is_no_json_object_is_refused(content, message, tmp_path):
    path = tmp_path / "mdp.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_mdp(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_and_rounded_probabilities_are_read(encoding, tmp_path):
    values = chain_values(horizon=2.0, **task([[[0.3333333, 0.6666666]] * 2] * 2))
    path = tmp_path / "mdp.json"
    path.write_text(json.dumps(values, indent=1), encoding=encoding, newline="\r\n")
    mdp = read_mdp(path)
    assert mdp.horizon == 2
    assert mdp.tasks[0].transitions[0, 0].tolist() == pytest.approx([1 / 3, 2 / 3], abs=1e-12)
