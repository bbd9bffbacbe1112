"""One account of a result, for `show`, the page and the report: the answer, its trust, the winner.

It is built from the result's JSON alone, in which a trial's keys beyond its bounds are optional.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import floor, log10
from typing import Any, NamedTuple

from adaptive_dd.bounds.scores import FIT_RATIO, SHORT_RUN
from adaptive_dd.export.blocks import Block, Items, Paragraph, Section, Table, Tone
from adaptive_dd.export.inference import inference_blocks
from adaptive_dd.export.recipe_words import recipe_in_words, subnet_rows

Json = Mapping[str, Any]

CUTS_SHOWN = 8
_NUMBERS_IN_HEADLINE = 3
_OF_VARIATION = "estimate_over_variation"
_ERRORS = ("error_estimate", "sharp_bound", "error", _OF_VARIATION)
_THEOREM_NOTE = "Theorem 3.2 is used outside its assumptions"

_TRUSTED_MODES = Paragraph(
    "Trusted. No eigenvalue was skipped as far as we can tell, and the error estimate passed an "
    "independent check.",
    "good",
)
_TRUST = {
    True: Paragraph(
        "Trusted. The problem has one stable solution as far as we can tell, and the error "
        "estimate passed an independent check.",
        "good",
    ),
    False: Paragraph("Not trusted. The warnings name the cause, and what to try.", "bad"),
    None: Paragraph(
        "Not checked. The error estimate has not been through an independent check.", "lead"
    ),
}
_UNDER_WAY = Paragraph("Not checked yet. The search checks its best results as it ends.", "lead")
_NOT_THE_BEST = Paragraph(
    "This is not the study's best trial. The study's checks and warnings are about that one, so "
    "take the figures below as unchecked.",
    "bad",
)
_MEANINGS = {
    "standard error": "the uncertainty that the observations' noise leaves, in the same units",
    "estimated ±": "the estimated absolute error, in the value's own units",
    "off by": "the absolute difference from the reference",
    "solution": "corrected is what you get; networks is the XPINN alone, which ranks trials",
    "estimate": "the relative L2 error, estimated from the residual without any reference",
    "bound": "the sharp bound: that estimate plus all that it may have missed",
    "error": "the relative L2 error against the reference, which never steers the search",
    "of variation": "the estimate against how much the field varies, instead of against its size",
    "rung": "the round of a tournament; each rung trains several times as long as the one below",
    "origin": "what proposed the partition; baseline is the undivided domain",
    "parent": "the trial that it was derived from",
    "parts": "the number of subdomains, each with a network; a long run may refine them",
    "short bound": "the sharp bound after the search's short run, if that was completed",
    "gain": "how the short bound compares with that in the row above",
    "long bound": "the sharp bound after the long run that confirms a leader, which decides",
    "long estimate": "the estimated relative error after that long run",
    "long error": "the error against the reference after that long run",
    "log10 theorem": "the bound of Theorem 3.2 after the short run; smaller is better",
    "loss": "the training loss at the end, with its own weights",
    "fresh loss": "the loss on fresh points, with the same weights for every trial",
    "complexity": "that of the most complex subnet in Theorem 3.2, against one network's",
    "theorem": "the bound of Theorem 3.2, against one network's",
    "share": "its part of the residual points",
    "stage": "subnets train stage by stage, each from the weights of the one that it starts from",
    "measured gap": "the residual's loss on fresh points, less that on training points",
    "theorem's gap": "what Theorem 3.2 allows for that gap",
    "best estimate": "the least estimated error of a short run, with this part and those above it",
    "guard": f"passed if its loss is at most {FIT_RATIO:g} times the least. The theorem favours "
    "untrained networks, so only a trial that passed can be best by the theorem",
}


class Column(NamedTuple):
    """`text` gives a row's cell, or None. A column without a single cell is left out."""

    title: str
    text: Callable[[Any], object]


def figure(value: float | None) -> str | None:
    return None if value is None else f"{value:.1e}"


def to_its_accuracy(value: float | None, uncertainty: float | None) -> str | None:
    """Return a value with the digits that its uncertainty leaves, and one more."""
    if value is None or not value or not uncertainty:
        return None if value is None else f"{value:.6g}"
    digits = floor(log10(abs(value))) - floor(log10(uncertainty)) + 2
    return f"{value:#.{min(max(digits, 3), 17)}g}".replace(".e", "e").removesuffix(".")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _gain(ratio: float) -> str:
    times = max(ratio, 1 / ratio)
    text = (
        f"{times:,.0f}" if 100 <= times < 1e6 else f"{times:.2g}" if times < 10 else f"{times:.3g}"
    )
    return "none" if text == "1" else f"{text} times {'better' if ratio > 1 else 'worse'}"


def _of(key: str, show: Callable[[Any], object] = figure) -> Callable[[Json], object]:
    return lambda row: None if row.get(key) is None else show(row[key])


def _value(row: Json) -> str | None:
    return f"a function of {', '.join(row['of'])}" if row.get("of") else row["text"]


def _interval(row: Json) -> str | None:
    ends = (to_its_accuracy(end, row["standard_error"]) for end in row.get("interval") or ())
    return " to ".join(map(str, ends)) or None


_OFF_BY = Column("off by", _of("error"))
_NUMBER, _ORIGIN = Column("trial", _of("number", str)), Column("origin", _of("origin", str))
_PARTS = Column("parts", _of("subdomains", "{:,}".format))
_SHORT_BOUND = Column("short bound", lambda trial: figure(trial["sharp_bound"]) or trial["state"])
_THEOREM = Column("log10 theorem", _of("log10_theorem_bound", "{:.2f}".format))
_GUARD = Column(
    "guard", lambda t: None if t["sharp_bound"] is None else "passed" if t["fits"] else "failed"
)


def numbered(eigenvalues: Json) -> dict[str, Json]:
    """Return a trial's eigenvalues under the names that outputs know them by."""
    return {f"{name}_{k}": x for name, own in eigenvalues.items() for k, x in enumerate(own, 1)}


def _numbers(trial: Json) -> list[tuple[str, str, Json]]:
    """Return each kind of number that a trial has, the key of its uncertainty, and its entries."""
    is_fitted = any("standard_error" in each for each in (trial.get("unknowns") or {}).values())
    of_unknowns = "standard_error" if is_fitted or trial.get("inference") else "error_estimate"
    return [
        ("eigenvalue", "error_estimate", numbered(trial.get("eigenvalues") or {})),
        ("unknown", of_unknowns, trial.get("unknowns") or {}),
        ("output", "error_estimate", trial.get("outputs") or {}),
    ]


def _about_modes(trial: Json) -> Iterator[Paragraph]:
    """Say which field goes with which eigenvalue, and which eigenvalues repeat."""
    if not (entries := numbered(trial.get("eigenvalues") or {})):
        return
    fields, names = list(trial["by_field"]), list(entries)
    first = ", ".join(fields[: len(fields) // len(names)])
    text = f"The mode of {names[0]} is {first}{', and so on' * (len(names) > 1)}."
    text += " A mode's square has the integral 1, and its sign is arbitrary."
    for (one, a), (other, b) in pairwise(entries.items()):
        if abs(a["value"] - b["value"]) <= (a["error_estimate"] or 0) + (b["error_estimate"] or 0):
            text += f" {one} and {other} agree within their bars, so any mix of their modes is one."
    yield Paragraph(text, "note")


class _Account:
    def __init__(self, summary: Json) -> None:
        self._summary, self._explained = summary, set[str]()
        self._shown: Json | None = summary.get("exported") or summary["best"]
        self._short = {trial["number"]: trial for trial in summary["trials"]}
        self._is_best = not self._shown or self._shown["number"] == summary["best"]["number"]
        self._trusted = summary.get("trusted") if self._is_best else None
        self._is_under_way = summary.get("status") in ("queued", "running")
        self._warnings = [
            w for w in summary["warnings"] if w != SHORT_RUN or not self._is_under_way
        ]

    def _table(
        self, title: str, columns: Sequence[Column], rows: Iterable[Json], long: bool = False
    ) -> Iterator[Table]:
        """Yield the table if it has rows. A column is explained where it first appears."""
        rows = list(rows)
        cells = {column.title: [column.text(row) for row in rows] for column in columns}
        cells = {name: texts for name, texts in cells.items() if any(t is not None for t in texts)}
        new = [name for name in cells if name in _MEANINGS and name not in self._explained]
        self._explained.update(new)
        best = self._summary["best"] and self._summary["best"]["number"]
        marked = next((k for k, row in enumerate(rows) if row.get("number", -1) == best), None)
        lines = zip(
            *(["-" if t is None else str(t) for t in texts] for texts in cells.values()),
            strict=True,
        )
        if rows:
            meanings = [(name, _MEANINGS[name]) for name in new]
            yield Table(title, list(cells), list(lines), meanings, marked, long)

    def answer(self) -> Iterator[Block]:
        if not (shown := self._shown):
            yield Paragraph("There is no answer yet: no trial has completed.", "lead")
            return
        yield self._headline(shown)
        for noun, doubt, entries in _numbers(shown):
            title = "standard error" if doubt == "standard_error" else "estimated ±"
            rows = [
                row | {"name": name, "text": to_its_accuracy(row.get("value"), row.get(doubt))}
                for name, row in entries.items()
            ]
            columns = [Column(noun, _of("name", str)), Column("value", _value)]
            columns += [Column(title, _of(doubt)), Column("95% interval", _interval)]
            yield from self._table(f"{noun.capitalize()}s", [*columns, _OFF_BY], rows)
        yield from _about_modes(shown)
        yield from inference_blocks(shown)

    def _headline(self, shown: Json) -> Paragraph:
        """Return the answer, how far to trust it and what the partition gained: a sentence each."""
        numbers = [
            f"{name} = {to_its_accuracy(row['value'], row.get(doubt))}"
            + f" ± {figure(row.get(doubt))}" * bool(row.get(doubt))
            for _, doubt, entries in _numbers(shown)
            for name, row in entries.items()
            if row.get("value") is not None
        ]
        modes = len(numbered(shown.get("eigenvalues") or {}))
        what = _count(modes, "mode") if modes else ", ".join(shown["by_field"])
        found = f"{what} on {_count(shown['subdomains'], 'subdomain')}"
        has_ended = self._summary.get("status") not in ("queued", "running", "stopped", "failed")
        answer = f"{'Solved' if has_ended else 'The best so far solves'} for {found}"
        if numbers:
            more = len(numbers) - _NUMBERS_IN_HEADLINE
            answer += f": {', '.join(numbers[:_NUMBERS_IN_HEADLINE])}"
            answer += f", and {more} more below" * (more > 0)
        of_unknowns = (shown.get("inference") or {}).get("solution_error") or 0
        estimate = figure(((shown.get("corrected") or shown)["error_estimate"] or 0) + of_unknowns)
        trust = f"The solution's relative error is estimated at {estimate}, "
        tone: Tone = "lead"
        if not self._is_best:
            trust += (
                f"and the study's best is not this trial, but {self._summary['best']['number']}."
            )
        elif self._trusted:
            trust, tone = (
                trust + "which passed an independent check, so you can rely on it.",
                "good",
            )
        elif self._trusted is None or self._is_under_way:
            trust += "which has not been checked" + " yet" * self._is_under_way + "."
        else:
            cause = re.split("[;:] ", next(iter(self._warnings), "see the warnings"))[0]
            trust, tone = trust + f"but do not rely on it: {cause}.", "bad"
        gained = self._is_best and self._summary["study"] and self._summary.get("comparison")
        if shown.get("recipe") and shown.get("corrected"):
            trust = trust.replace("The solution's", "With its correction, the solution's")
        trust = trust.replace("The solution's", "The modes'") if modes > 1 else trust
        sentences = [f"{answer}.", trust, gained]
        # For the user's own XPINN, what the partition gains is the answer.
        order = [gained, *sentences[:2]] if shown.get("recipe") else sentences
        return Paragraph(" ".join(filter(None, order)), tone)

    def trust(self) -> Iterator[Block]:
        has_modes = bool(self._shown and self._shown.get("eigenvalues"))
        if self._shown and self._is_under_way and not self._trusted:
            yield _UNDER_WAY
        elif self._shown:
            trust = _TRUSTED_MODES if has_modes and self._trusted else _TRUST[self._trusted]
            yield trust if self._is_best else _NOT_THE_BEST
        if self._warnings:
            yield Items("Warnings", self._warnings, "warnings")
        columns = [Column("field", _of("field", str)), Column("solution", _of("solution", str))]
        columns += [Column("estimate", _of("error_estimate")), Column("bound", _of("sharp_bound"))]
        columns += [Column("error", _of("error")), Column("of variation", _of(_OF_VARIATION))]
        yield from self._table(
            f"Each {'mode' if has_modes else 'field'}'s error", columns, self._errors()
        )
        yield from self._assumptions()

    def _errors(self) -> Iterator[Json]:
        shown = self._shown or {}
        corrected = shown.get("corrected")
        solutions = (
            [("corrected", corrected), ("networks", shown)] if corrected else [(None, shown)]
        )
        for solution, figures in solutions:
            fields = figures.get("by_field", {})
            together = [("all fields", figures)] if len(fields) > 1 else []
            for field, row in [*together, *fields.items()]:
                errors = {key: row.get(key) for key in _ERRORS}
                yield errors | {"field": field, "solution": solution}

    def _assumptions(self) -> Iterator[Paragraph]:
        yield Paragraph(assumptions_line(self._summary["assumptions"]), "note")

    def partition(self) -> Iterator[Block]:
        yield Paragraph(self._summary["verdict"])
        if cuts := self._shown and self._shown["cuts"]:
            more = [f"and {len(cuts) - CUTS_SHOWN:,} more"] * (len(cuts) > CUTS_SHOWN)
            title = "Its cuts" if self._is_best else "The cuts of the trial shown here"
            yield Items(title, [*cuts[:CUTS_SHOWN], *more], "code")
        yield from self._recipe()
        if not self._summary["study"]:
            return
        yield from self._as_in_the_paper()
        is_tournament = any(trial.get("rung") for trial in self._short.values())
        rung = [Column("rung", _of("rung", str))] * is_tournament
        long = [f"long {name}" for name in ("bound", "estimate", "error")]
        parts = Column("parts", _of("parts", str))
        columns = [Column("role", _of("role", str)), _NUMBER, parts, *rung, _SHORT_BOUND]
        columns += [*(Column(name, _of(name)) for name in long), _THEOREM, _GUARD]
        yield from self._table("The leaders", columns, self._leaders())
        gain = Column("gain", _of("gain", _gain))
        columns = [_NUMBER, _ORIGIN, _PARTS, *rung, _SHORT_BOUND, gain]
        yield from self._table("How the winner came about", columns, self._lineage())
        columns = [_NUMBER, _ORIGIN, Column("parent", _of("parent", str)), _PARTS]
        columns += [*rung, _THEOREM, _GUARD, _SHORT_BOUND]
        columns += [Column("estimate", _of("error_estimate")), Column("error", _of("error"))]
        yield from self._table("All short runs", columns, self._short.values(), long=True)
        if made := self._summary.get("provenance"):
            commands = [call["command"] for call in made["calls"]]
            yield Items(
                f"To run it again, in an export, with version {made['version']}", commands, "code"
            )

    def _recipe(self) -> Iterator[Block]:
        if self._shown and (recipe := self._shown.get("recipe")):
            yield Paragraph(recipe_in_words(recipe))
            rows = subnet_rows(recipe, self._shown["subnets"])
            titles = ("subnet", "box", "share", "stage", "starts from")
            columns = [Column(title, _of(title, str)) for title in titles]
            columns += [Column(title, _of(title)) for title in ("measured gap", "theorem's gap")]
            yield from self._table("Its recipe, subnet by subnet", columns, rows)

    def _as_in_the_paper(self) -> Iterator[Block]:
        summary = self._summary
        if not summary.get("contributions"):
            return
        percent = "{:,.0f}%".format
        columns = [_NUMBER, _PARTS, Column("loss", _of("train_loss"))]
        columns += [
            Column("fresh loss", _of("fit_loss")),
            Column("estimate", _of("error_estimate")),
        ]
        columns += [Column("error", _of("error"))]
        columns += [Column("complexity", _of("complexity_percent", percent))]
        columns += [Column("theorem", _of("bound_percent", percent))]
        yield from self._table(
            "The finalists, as the paper tabulates them", columns, summary["confirmations"]
        )
        columns = [Column("part", _of("part", str)), Column("trials", _of("trials", str))]
        columns += [
            Column("best trial", _of("trial", str)),
            Column("best estimate", _of("error_estimate")),
        ]
        columns += [Column("gain", _of("gain", "{:.3g}".format))]
        yield from self._table(
            "What each part of the search added", columns, summary["contributions"]
        )

    def _leaders(self) -> Iterator[Json]:
        """Yield the trials that the verdict rests on: each one's short run beside its long one."""
        summary = self._summary
        titles = {"best": "best", "best_by_theorem": "best by theorem", "baseline": "baseline"}
        named = [(title, summary[key]) for key, title in titles.items() if summary[key]]
        rows: dict[int, tuple[list[str], Json]] = {}
        for title, run in [*named, *(("", run) for run in summary["confirmations"])]:
            if run["sharp_bound"] is None:
                continue
            rows.setdefault(run["number"], ([], run))[0].extend(filter(None, [title]))
        for roles, run in rows.values():
            keys = {"bound": "sharp_bound", "estimate": "error_estimate", "error": "error"}
            short = self._short[run["number"]]
            long = {f"long {name}": run[key] for name, key in keys.items() if run != short}
            parts = " to ".join(dict.fromkeys(f"{each['subdomains']:,}" for each in (short, run)))
            yield {**short, **long, "parts": parts, "role": ", ".join(roles) or "runner-up"}

    def _lineage(self) -> list[Json]:
        """Return the winner's ancestors and then the winner, or nothing if it has no parent."""
        line: list[Json] = []
        trial = self._summary["best"] and self._short.get(self._summary["best"]["number"])
        while trial and len(line) < len(self._short):
            parent = self._short.get(trial.get("parent"))
            comparable = parent and parent["sharp_bound"] and trial["sharp_bound"]
            gain = parent["sharp_bound"] / trial["sharp_bound"] if parent and comparable else None
            line.insert(0, {**trial, "gain": gain})
            trial = parent
        return line if len(line) > 1 else []


def assumptions_line(assumptions: Json) -> str:
    if not assumptions["broken"]:
        return "The problem meets the assumptions of Theorem 3.2."
    return f"{_THEOREM_NOTE} ({', '.join(assumptions['broken'])}), so its figure is only a guide."


def account_of(summary: Json) -> list[Section]:
    """Return the sections that have something to say about a study, or about one training run."""
    account = _Account(summary)
    last = "Which partition won, and why" if summary["study"] else "The partition"
    sections = [
        Section("answer", "The answer", list(account.answer())),
        Section("trust", "How far to trust it", list(account.trust())),
        Section("partition", last, list(account.partition()) if summary["trials"] else []),
    ]
    return [section for section in sections if section.blocks]
