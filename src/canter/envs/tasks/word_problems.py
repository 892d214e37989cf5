"""A text task that needs no language model: pick worked examples for a word problem.

The answerer is a stand-in, which gets a problem right if one of its examples takes the same
operation. The texts come from templates. Those of the test split have other wordings, other people
and other things than those of the training split.
"""

from typing import Any

import numpy as np

from canter.core.errors import OptionError
from canter.envs.text.prompts import PromptTask

PROBLEMS, CANDIDATES = 400, 100

# The last two of each operation are for the test split.
WORDINGS = {
    "+": (
        "{who} has {a} {things} and buys {b} more. How many are there now?",
        "There are {a} {things} here, and {who} adds {b}. What is the total?",
        "{who} finds {a} {things} on Monday and {b} on Tuesday. How many is that altogether?",
        "A friend gives {who} {b} {things} to go with the {a} at home. How many in all?",
        "{who} collects {a} {things}, then another {b}. What is the sum?",
        "With {a} {things} already in stock, {who} receives {b} extra. How many are there now?",
        "{who} gets {b} more {things} on top of {a}. How many are there altogether?",
        "First {a} {things} arrive, and later {who} brings another {b}. Find the total.",
    ),
    "-": (
        "{who} has {a} {things} and loses {b}. How many are left?",
        "Out of {a} {things}, {who} sells {b}. How many remain?",
        "{who} gives away {b} of the {a} {things}. How many are still there?",
        "There were {a} {things} until {who} took {b} away. What is left?",
        "{who} throws out {b} {things} from a pile of {a}. How many stay behind?",
        "Of the {a} {things} that {who} owned, {b} are gone. What is the remainder?",
        "{who} starts with {a} {things}, but {b} go missing. How many remain?",
        "After {who} removes {b} of {a} {things}, how many are left over?",
    ),
    "*": (
        "{who} has {b} boxes with {a} {things} in every box. How many is that?",
        "Every day for {b} days, {who} makes {a} {things}. How many are made?",
        "{who} lays out {b} rows of {a} {things}. How many are laid out?",
        "A pack holds {a} {things}, and {who} orders {b} packs. How many come?",
        "{who} wants {b} times as many as {a} {things}. How many is that?",
        "{who} fills {b} bags, at {a} {things} per bag. How many does it take?",
        "A crate holds {a} {things}. How many does {who} have in {b} crates?",
        "{who} makes {a} {things} per week, for {b} weeks. How many is that?",
    ),
    "/": (
        "{who} shares {a} {things} equally among {b} friends. How many does each get?",
        "{who} splits {a} {things} into {b} equal groups. How large is a group?",
        "{a} {things} are divided evenly between {b} tables by {who}. How many on each?",
        "{who} deals {a} {things} fairly to {b} children. What is one child's share?",
        "{who} distributes {a} {things} over {b} shelves, the same on each. How many is that?",
        "{who} sorts {a} {things} into {b} piles of the same size. How many in one pile?",
        "{b} people get equal shares of the {a} {things} from {who}. How many for each?",
        "{who} divides {a} {things} into {b} even parts. How big is one part?",
    ),
}
SPLITS = {  # wordings, people, things
    "train": (
        slice(-2),
        "a baker,a farmer,a teacher,a sailor,a nurse,a painter",
        "apples,coins,stamps,pencils,eggs,candles,shells,tickets,bricks,socks,roses,spoons",
    ),
    "test": (
        slice(-2, None),
        "a tailor,a pilot,a gardener,a student",
        "marbles,lemons,books,buttons,kites,nails,plates,balloons",
    ),
}


def make(split: str = "train", **keywords: Any) -> PromptTask:
    if split not in SPLITS:
        raise OptionError(f'split should be "train" or "test", not {split!r}.')
    generator, (wordings, people, things) = np.random.default_rng(0), SPLITS[split]
    operations: dict[str, str] = {}
    while len(operations) < PROBLEMS + CANDIDATES:
        operation, (b, times) = str(generator.choice([*WORDINGS])), generator.integers(2, 10, 2)
        who, what = (generator.choice(words.split(",")) for words in (people, things))
        wording = generator.choice(WORDINGS[operation][wordings])
        operations[wording.format(who=who, things=what, a=b * times, b=b)] = operation

    def score(problem: str, examples: list[str]) -> bool:
        return operations[problem] in (operations[example] for example in examples)

    texts = list(operations)
    return PromptTask(texts[:PROBLEMS], texts[PROBLEMS:], score, **keywords)
