"""Write churn.csv and churn_new.csv: synthetic customers of a made-up telephone company."""

import csv
import math
import random
from pathlib import Path


def customer(number: int, draw: random.Random) -> dict[str, object]:
    def pick(**shares: float) -> str:
        return draw.choices(list(shares), list(shares.values()))[0]

    contract = pick(monthly=55, one_year=24, two_year=21)
    internet = pick(fibre=44, dsl=35, none=21)
    tenure = min(72, 1 + int(draw.expovariate(1 / {"monthly": 16, "one_year": 34, "two_year": 48}[contract])))
    support = "no" if internet == "none" else pick(yes=35 if contract == "monthly" else 60, no=55)
    payment = pick(card=30, transfer=28, cheque=45 if contract == "monthly" else 15)
    charge = {"fibre": 82, "dsl": 52, "none": 22}[internet] + 6 * (support == "yes") + draw.gauss(0, 6)
    calls = min(6, int(draw.expovariate(0.7 if internet == "fibre" else 1.1)))
    log_odds = (
        {"monthly": -0.6, "one_year": -2.0, "two_year": -3.2}[contract]
        + (1.5 if support == "no" else 0.1) * (internet == "fibre")
        + 0.6 * (payment == "cheque")
        + 0.45 * calls
        - 0.035 * tenure
        - 0.8 * (internet == "none")
    )
    return {
        "customer_id": f"C{number:05}",
        "region": "" if draw.random() < 0.03 else pick(north=30, south=25, east=25, west=20),
        "contract": contract,
        "internet": internet,
        "tech_support": support,
        "payment": payment,
        "tenure_months": tenure,
        "monthly_charge": round(charge, 2),
        "support_calls": calls,
        "churn": "yes" if draw.random() < 1 / (1 + math.exp(-log_odds)) else "no",
    }


def write(name: str, rows: list[dict[str, object]], columns: list[str]) -> None:
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    source = random.Random(0)
    customers = [customer(number, source) for number in range(1, 2201)]
    write("churn.csv", customers[:2000], list(customers[0]))
    write("churn_new.csv", customers[2000:], list(customers[0])[:-1])
