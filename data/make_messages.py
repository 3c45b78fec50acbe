"""Write messages.csv: synthetic support messages of a made-up shop, each with the team that answered it."""

import csv
import random
from pathlib import Path

TOPICS = {
    "billing": (
        [
            "I was charged twice for",
            "please send an invoice for",
            "the refund has not arrived for",
            "my card was declined for",
        ],
        ["the amount on my statement is wrong", "the discount code was ignored", "I want my money back"],
    ),
    "delivery": (
        [
            "I am still waiting for",
            "the courier lost",
            "tracking has not changed for",
            "can you change the address for",
        ],
        ["the parcel was due on Monday", "nobody rang the bell", "it has been at the depot for a week"],
    ),
    "repairs": (
        ["there is a crack in", "I cannot switch on", "a loud noise comes from", "a part is missing from"],
        ["it stopped working after two days", "is it under warranty", "the cable gets very hot"],
    ),
}
PRODUCTS = ["the lamp", "my kettle", "the new heater", "our blender", "the radio", "my last order", "the toaster"]
GREETINGS = ["", "Hello, ", "Hi, ", "Good morning, ", "Sorry, but "]
CLOSINGS = ["", " Thanks.", " Please help!", " This is urgent.", " Please call me."]
TAGS = {"billing": "business", "delivery": "gift", "repairs": "photo"}


def generate_message(generator: random.Random) -> dict[str, object]:
    """Return one row. Some messages mention another team's topic, so that no model is always right."""
    team = generator.choices(list(TOPICS), [3, 4, 2])[0]
    first, second = (team if generator.random() < 0.85 else generator.choice(list(TOPICS)) for _ in range(2))
    request = f"{generator.choice(GREETINGS)}{generator.choice(TOPICS[first][0])} {generator.choice(PRODUCTS)}"
    text = f"{request}, and {generator.choice(TOPICS[second][1])}.{generator.choice(CLOSINGS)}"
    tags = [
        tag for tag in ["member", "mobile", *TAGS.values()] if generator.random() < (0.6 if tag == TAGS[team] else 0.25)
    ]
    return {
        "sender": f"customer{generator.randrange(5000)}@example.com",
        "message": text[0].upper() + text[1:],
        "flags": ";".join(tags),
        "team": team,
    }


if __name__ == "__main__":
    seeded = random.Random(0)
    rows = [generate_message(seeded) for _ in range(600)]
    with Path(__file__).with_name("messages.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
