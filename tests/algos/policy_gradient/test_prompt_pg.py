import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, window, zeroed

import canter
from canter.algos import PromptPG
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.testing.tasks import ACTIONS, CANDIDATES, OFFER

TOPICS = "trains", "cakes", "coins", "fields", "clocks", "ladders"


def bag_of_words(texts):
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=32) / 10

    return [sum(map(vector, text.split())) for text in texts]


def texts(seed):
    """Most of each is filler, so that the likeness of two says little about their topics."""
    generator = np.random.default_rng(seed)
    return [" ".join([topic, *generator.choice([*"abcdefgh"], 5)]) for topic in TOPICS * 10]


def same_topic(problem, examples):
    return 1 if any(problem.split()[0] in example for example in examples) else -1


def task(candidates=None, score=same_topic, problems=None, **options):
    problems = texts(0) if problems is None else problems
    candidates = texts(1) if candidates is None else candidates
    return canter.PromptTask(problems, candidates, score, **{"encoder": bag_of_words} | options)


def test_a_pick_is_drawn_from_those_that_are_left():
    algo = PromptPG(embedding_size=2)
    model = jax.tree.map(jnp.zeros_like, algo.build(Spec(OFFER, ACTIONS["picks"]), KEY))
    obs = Obs({"problem": jnp.ones((500, 2)), "candidates": jnp.tile(CANDIDATES, (500, 1, 1))})
    picks = algo.act(model, None, obs, KEY, START, explore=True).action
    assert len({*map(tuple, picks.tolist())}) == 4 * 3
    assert np.allclose(model.policy(obs, picks).log_prob(picks), np.log(1 / 4 / 3))


@pytest.mark.slow
def test_what_is_learned_holds_for_other_candidates_in_any_order(tmp_path):
    canter.train("prompt_pg", task, steps=6000, out=tmp_path, eval_every=0, progress=False)
    policy, unseen = canter.load(tmp_path), texts(2)
    assert canter.evaluate(policy, lambda: task(unseen), episodes=200).returns.mean() > 0.75
    untrained = canter.train("prompt_pg", task, steps=20, learning_rate=0, progress=False).policy
    assert canter.evaluate(untrained, lambda: task(unseen), episodes=200).returns.mean() < 0.4
    picked = task().pick(policy, "trains a b c", unseen)
    assert [text.split()[0] for text in picked] == ["trains", "trains"]
    assert task().pick(policy, "trains a b c", unseen[::-1]) == picked
    assert task().pick(policy, "trains a b c", ["coins q"]) == ["coins q"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"problems": "one text"}, "problems should be a list of texts, not one str"),
        ({"candidates": []}, "There are no candidates"),
        ({"candidates": ["a", None]}, r"candidates\[1\] should be a text"),
        ({"candidates": ["a", "b"]}, "leaves no choice among 2"),
        ({"picks": 0}, "picks=0 is not valid"),
        ({"score": 1}, "score should be a function"),
        ({"score": lambda *_: "yes"}, "score should return a number"),
        ({"encoder": lambda texts: np.zeros(3)}, "one vector for each"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        canter.train("prompt_pg", lambda: task(**options), steps=20, progress=False)


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(canter.CanterError, match=r"did not load.*onnx/model\.onnx"):
        canter.TextEncoder(tmp_path)


@pytest.fixture(scope="module")
def encoder():
    try:
        return canter.TextEncoder()
    except canter.CanterError as error:
        pytest.skip(f"the model cannot be fetched: {error}")


@pytest.mark.slow
def test_the_real_encoder_finds_meaning_and_ignores_padding(encoder):
    cat, kitten, tax, _ = encoder(["A cat sleeps.", "The kitten naps.", "Tax is due.", "é " * 9000])
    assert cat @ kitten > 0.5 > 0.2 > cat @ tax
    assert np.allclose(encoder(["A cat sleeps."])[0], cat, atol=1e-5)
    assert np.linalg.norm(cat) == pytest.approx(1)


def test_the_loss_is_reinforce_on_the_whole_sequence_of_picks():
    algo = PromptPG(embedding_size=2, baseline=False)
    state = zeroed(algo, Spec(OFFER, ACTIONS["picks"]))
    obs = Obs({"problem": jnp.ones((1, 1, 2)), "candidates": CANDIDATES[None, None]})
    steps = window([[0, 1]], reward=2).steps._replace(obs=obs)
    loss = algo.update(state, steps, KEY, START).metrics["loss/policy"]
    assert loss == pytest.approx(2 * np.log(4 * 3))
