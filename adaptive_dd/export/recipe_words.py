"""A recipe for people, from its JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]


def recipe_in_words(recipe: Json) -> str:
    words = f"The recipe: L-BFGS at a rate of {recipe['learning_rate']:.2g}"
    if recipe["optimizer"] != "lbfgs":
        words = f"The recipe: Adam at a rate of {recipe['learning_rate']:.2g}"
        words += ", which falls to zero" * (recipe["decay_from"] < 1)
        words += f", with betas of {recipe['betas'][0]:.3g} and {recipe['betas'][1]:.3g}"
    if recipe["redrawn"]:
        words += f". Points are redrawn, {recipe['focus']:.0%} of them where the residual is large"
    if recipe["overlap"]:
        words += f". Subnets overlap by {recipe['overlap']:.0%} of their size"
    return f"{words}. partition.json has each subnet's frame, and the weight of every term."


def subnet_rows(recipe: Json, subnets: Sequence[Json]) -> list[Json]:
    stages = {k: number for number, stage in enumerate(recipe["order"], 1) for k in stage}
    return [
        {
            "subnet": k,
            "box": " x ".join(f"[{a:.3g}, {b:.3g}]" for a, b in zip(*own["box"], strict=True)),
            "share": f"{own['share']:.0%}",
            "stage": stages[k] if len(recipe["order"]) > 1 else None,
            "starts from": own["starts_from"],
            "measured gap": subnets[k]["measured_residual_gap"] if subnets else None,
            "theorem's gap": subnets[k]["residual_gap"] if subnets else None,
        }
        for k, own in enumerate(recipe["subdomains"])
    ]
