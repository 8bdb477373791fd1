"""Turns the results into Markdown. The verdict comes last, where a terminal leaves it in view."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from gpu.cases import CASES, DTYPES
from gpu.results import EAGER, FRIT, INDUCTOR, TUNED, Measurement, Results, Status

SHARE_AIM = 0.9
SPEEDUP_AIM = 1.2
MOST_LISTED = 40
LONGEST_DETAIL = 400

REHEARSAL = (
    "**This is a rehearsal: nothing ran on a GPU.** The C++ tests ran on the simulator, and the "
    "benchmarks ran at tiny sizes on the CPU. Its times say nothing about frit's speed."
)
METHOD = (
    "Microseconds for a call: the median of rounds in which the entries take turns. Tuned is "
    "Inductor's second mode, and the speed-up is over the faster of its two. The share is of a "
    "large copy's bandwidth, counting each input as read once and each output as written once. "
    "The spread is the range of frit's rounds, its error is relative to eager in float32, and its "
    "first call was timed on a busy machine."
)
COLUMNS = ["Workload", "dtype", "Input", "Eager", "Inductor", "Tuned", "frit", "Speed-up"]
COLUMNS += ["Share", "Spread", "Error", "First call"]


def render(results: Results) -> str:
    banner = [REHEARSAL] if results.rehearsal else []
    parts = [
        f"# frit's GPU bundle{': a rehearsal' if results.rehearsal else ''}",
        *banner,
        *_section("Machine", _bullets(f"{key}: {text}" for key, text in results.machine.items())),
        *_section("Failures", _bullets(_failures(results))),
        *_section("Skipped", _bullets(_omissions(results))),
        *_section("Tests", _tests(results)),
        *_section("Benchmarks", _benchmarks(results.measurements)),
        *_section("Verdict", [_verdict(results), *banner]),
    ]
    return "\n\n".join(parts) + "\n"


def speedup(row: Measurement) -> float | None:
    peer = row.best_inductor()
    return peer / row.seconds[FRIT] if peer and FRIT in row.seconds else None


def share(row: Measurement) -> float | None:
    if not CASES[row.workload].is_memory_bound or FRIT not in row.seconds:
        return None
    return row.least_bytes / row.seconds[FRIT] / row.copy_rate


def _section(title: str, paragraphs: list[str]) -> list[str]:
    return [f"## {title}", *(paragraphs or ["None."])]


def _bullets(items: Iterable[str]) -> list[str]:
    lines = [f"- {' '.join(item.split())[:LONGEST_DETAIL]}" for item in items]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"- And {len(lines) - MOST_LISTED} more: see log.txt."]
    return ["\n".join(lines)] if lines else []


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _failures(results: Results) -> Iterable[str]:
    yield from (f"{step}: {why}" for step, why in results.problems.items())
    for row in results.measurements:
        for name, why in row.failures.items():
            yield f"{row.workload} in {row.dtype}, under {name}: {why}"
    for suite, verdicts in results.tests.items():
        for test, verdict in verdicts.items():
            if verdict.status == Status.FAILED:
                yield f"{suite}, `{test}`: {verdict.detail}"


def _omissions(results: Results) -> Iterable[str]:
    for suite, verdicts in results.tests.items():
        for verdict, count in Counter(verdicts.values()).items():
            if verdict.status in (Status.SKIPPED, Status.NOT_RUN):
                yield f"{suite}, {count} {verdict.status.value}: {verdict.detail}"
    for row in results.measurements:
        yield from (f"{row.workload} in {row.dtype}: {note}" for note in row.notes)


def _tests(results: Results) -> list[str]:
    counts = {
        suite: Counter(verdict.status for verdict in verdicts.values())
        for suite, verdicts in results.tests.items()
    }
    rows = [[suite, *(count[status] for status in Status)] for suite, count in counts.items()]
    header = ["Suite", *(status.value.capitalize() for status in Status)]
    return [_table(header, rows)] if rows else []


def _cell(value: float | None, pattern: str, scale: float = 1) -> str:
    return "" if value is None else pattern.format(value * scale)


def _row(row: Measurement) -> list[str]:
    times = [_cell(row.seconds.get(name), "{:.1f}", 1e6) for name in (EAGER, INDUCTOR, TUNED)]
    missing = "failed" if FRIT in row.failures else "not timed"
    return [
        row.workload,
        row.dtype,
        "x".join(map(str, row.shape)),
        *times,
        _cell(row.seconds.get(FRIT), "{:.1f}", 1e6) or missing,
        _cell(speedup(row), "{:.2f}"),
        _cell(share(row), "{:.0%}"),
        _cell(row.spread.get(FRIT), "{:.0%}"),
        _cell(row.errors.get(FRIT), "{:.0e}"),
        _cell(row.first_call.get(FRIT), "{:.1f} s"),
    ]


def _mean_speedup(title: str, rows: list[Measurement]) -> Iterable[str]:
    if ratios := [ratio for ratio in map(speedup, rows) if ratio]:
        yield (
            f"Geometric mean over Inductor, {title}: {statistics.geometric_mean(ratios):.2f} "
            f"(aim: {SPEEDUP_AIM}), from {len(ratios)} of {len(rows)} rows."
        )


def _summary(rows: list[Measurement]) -> Iterable[str]:
    if rates := [row.copy_rate / 1e9 for row in rows if row.copy_rate]:
        yield (
            f"Copy bandwidth: {statistics.median(rates):.0f} GB/s read and written "
            f"({min(rates):.0f} to {max(rates):.0f})."
        )
    if bound := [row for row in rows if CASES[row.workload].is_memory_bound]:
        reached = sum((share(row) or 0) >= SHARE_AIM for row in bound)
        yield f"Memory-bound rows at {SHARE_AIM:.0%} of it or more: {reached} of {len(bound)}."
    yield from _mean_speedup("memory-bound", bound)
    for dtype in DTYPES:
        yield from _mean_speedup(dtype, [row for row in rows if row.dtype == dtype])
    yield from _mean_speedup("all", rows)


def _benchmarks(rows: list[Measurement]) -> list[str]:
    return [METHOD, _table(COLUMNS, map(_row, rows)), *_bullets(_summary(rows))] if rows else []


def _verdict(results: Results) -> str:
    if not results.is_finished:
        return f"UNFINISHED: these are the results of the first {results.seconds:.0f} s."
    return f"{'PASSED' if results.passed() else 'FAILED'} in {results.seconds:.0f} s."
