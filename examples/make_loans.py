"""Write a made-up table of loans, as untidy as real ones are: `python examples/make_loans.py loans.csv`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd


def loans(rows: int = 8_000, seed: int = 0) -> pd.DataFrame:
    """Nobody in it is real. Women are fewer and earn less here, so an unmitigated model approves them less often."""
    random = np.random.default_rng(seed)
    sex = random.choice(["Female", "Male"], rows, p=[0.35, 0.65])
    age = (18 + random.gamma(4, 6, rows)).clip(max=85).astype(int)
    job = random.choice(["Employed", "Self-employed", "Student", "Unemployed"], rows, p=[0.6, 0.2, 0.1, 0.1])
    income = np.exp(random.normal(10.2 + 0.3 * (sex == "Male") + 0.006 * age, 0.45)).round(2)
    amount = np.exp(random.normal(9.3, 0.7, rows)).round(-2).astype(int)
    late_payments = random.poisson(0.6, rows)
    days = random.integers(0, 5_000, rows)
    merit = 2.2 * np.log(income / 42_000) - 1.1 * np.log(amount / 11_000) - 1.0 * late_payments + days / 4_000
    merit += np.select([job == "Employed", job == "Unemployed"], [0.5, -1.5], -0.3)
    table = pd.DataFrame(
        {
            "Loan ID": np.arange(100_001, 100_001 + rows),
            "Sex": sex,
            "Age": age,
            "Job": job,
            "Income": income,
            "Amount": amount,
            "Late payments": late_payments,
            "Customer since": (pd.Timestamp("2024-12-31") - pd.to_timedelta(days, "D")).strftime("%d.%m.%Y"),
            "Comment": [f"See file {number:x}" for number in random.integers(1 << 32, size=rows)],
            "Approved": np.where(merit + random.logistic(0, 0.6, rows) > 0, "Yes", "No"),
        }
    )
    for column, share in [("Income", 0.04), ("Sex", 0.005), ("Comment", 0.7), ("Approved", 0.002)]:
        table.loc[random.random(rows) < share, column] = None
    shouted = random.random(rows) < 0.05
    table.loc[shouted, "Job"] = table["Job"][shouted].str.upper() + " "
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=8_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # As a spreadsheet in much of Europe saves it: a byte-order mark, a title, semicolons and decimal commas.
    with arguments.file.open("w", encoding="utf-8-sig", newline="") as file:
        file.write("Loan applications (made up)\n\n")
        loans(arguments.rows, arguments.seed).to_csv(file, sep=";", decimal=",", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
