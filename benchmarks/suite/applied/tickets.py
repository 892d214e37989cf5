"""Routing support tickets: pick the two routed tickets that a language model sees as examples.

A stand-in takes the model's place. It routes rightly more often the more of its examples come from
the right desk, and a wrong route costs a handover.
"""

import numpy as np

HANDOVER_COST, CHANCE_BY_RIGHT_EXAMPLES = 14.0, (0.3, 0.8, 0.95)
TICKETS, EXAMPLES = 300, 90

PRODUCTS = "router", "printer", "laptop", "headset", "monitor", "tablet", "camera", "speaker"
OPENINGS = "Hello,", "Urgent:", "Second request.", "Good morning.", "Please help,", "Sorry, but"
COMPLAINTS = {
    "billing": (
        "I was charged twice for my {}.",
        "the invoice for the {} shows the wrong tax.",
        "my voucher was not taken off the price of the {}.",
    ),
    "delivery": (
        "my {} has still not arrived.",
        "the courier left the {} at another house.",
        "can the {} be sent to my office instead?",
    ),
    "repairs": (
        "the {} will not switch on.",
        "my {} gets hot and then freezes.",
        "there is a rattle inside the {} since yesterday.",
    ),
    "returns": (
        "I no longer want the {}.",
        "the {} is too large, and I would like a smaller one.",
        "where do I get a label to send the {} back?",
    ),
    "sales": (
        "is there a discount on fifty of the {}?",
        "when will the new {} be in stock?",
        "which {} suits a small office best?",
    ),
}


def tickets():
    import canter

    desks = {
        f"{opening} {complaint.format(product)}": desk
        for desk, complaints in COMPLAINTS.items()
        for complaint in complaints
        for product in PRODUCTS
        for opening in OPENINGS
    }
    texts = np.random.default_rng(0).permutation(list(desks)).tolist()

    def score(ticket, examples):
        right = sum(desks[example] == desks[ticket] for example in examples)
        return -HANDOVER_COST * (1 - CHANCE_BY_RIGHT_EXAMPLES[right])

    return canter.PromptTask(texts[:TICKETS], texts[-EXAMPLES:], score)


def script(obs, info):
    """Pick the texts that are most like the problem's."""
    return np.argsort(-obs["candidates"] @ obs["problem"])[:2]
