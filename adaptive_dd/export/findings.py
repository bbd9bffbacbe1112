"""What was understood of a problem, for `check` and for the page."""

from collections.abc import Mapping, Sequence

from adaptive_dd.export.account import Json, assumptions_line
from adaptive_dd.export.blocks import Block, Items, Paragraph


def _extent(ranges: Mapping[str, Sequence[float | str]]) -> str:
    def shown(name: str, ends: Sequence[float | str]) -> str:
        low, high = (end if isinstance(end, str) else f"{end:.4g}" for end in ends)
        return f"{name} = {low}" if ends[0] == ends[1] else f"{name} in [{low}, {high}]"

    return ", ".join(shown(name, ends) for name, ends in ranges.items())


def _eigenvalues(name: str, wanted: Json) -> str:
    which = "lowest" if wanted["near"] is None else f"nearest to {wanted['near']:g}"
    return f"{name}: the {wanted['count']} {which}, with their modes"


def _reference(reference: Json | None) -> list[str]:
    if not reference:
        return []
    residuals = reference["residuals"].items()
    given = f"{', '.join(reference['fields'])} at {reference['points']:,} points"
    return [
        f"{given if reference['fields'] else 'single values'}, only reported",
        *(f"scaled residual {size:.1e} in {name}" for name, size in residuals),
    ]


def _unknown(name: str, unknown: Json) -> str:
    arguments = f"({', '.join(unknown['of'])})" if unknown["of"] else ""
    return f"{name}{arguments}, guessed as {unknown['guess']}"


def findings_of(found: Json) -> list[Block]:
    """Return the findings of `check --json` as blocks."""
    kind = "linear" if found["linear"] else "nonlinear"
    time = f"; {found['time']} is time" if found["time"] else ""
    time += "".join(f"; {name} is swept" for name in found["sweep"])
    extent = _extent(found["coordinates"])
    conditions = [
        f"{condition['text']}\n    {condition['points']:,} point(s): {_extent(condition['extent'])}"
        for condition in found["conditions"]
    ]
    scales = [
        f"{name} = {scale['offset']:.4g} + {scale['size']:.4g} * scaled {name}"
        for name, scale in found["fields"].items()
    ]
    periodic = [f"periodic in {name}" for name in found["periodic"]]
    unknowns = [_unknown(name, unknown) for name, unknown in found["unknowns"].items()]
    counts = (found["observations"] or {}).items()
    lists = [
        Items("Equations, as understood", found["equations"], "code"),
        Items("Conditions, and the points that each selects", [*conditions, *periodic], "code"),
        Items("How it was read", found["notes"]),
        Items("Regions", found["regions"], "code"),
        Items("Eigenvalues", [_eigenvalues(*each) for each in found["eigenvalues"].items()]),
        Items("Unknowns", unknowns, "code"),
        Items("Observations", [f"{count:,} of {name}" for name, count in counts if count]),
        Items("Outputs", [f"{name} = {text}" for name, text in found["outputs"].items()], "code"),
        Items("Scales", scales, "code"),
        Items("Pinned cuts", found["pinned"], "code"),
        Items("Reference", _reference(found["reference"])),
        Items("Warnings", found["warnings"], "warnings"),
    ]
    return [
        Paragraph(
            f"{found['problem']}: {kind}, of order {found['order']}, on {extent}{time}", "lead"
        ),
        *(items for items in lists if items.lines),
        Paragraph(assumptions_line(found["assumptions"]), "note"),
    ]
