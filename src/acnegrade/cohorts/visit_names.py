"""What a visit's name says about its time. A name is understood in full, or not at all."""

import re
import unicodedata
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache

from acnegrade.cohorts.missing_codes import LONG
from acnegrade.text import plain


class Stage(IntEnum):
    """The parts of a trial in their usual order, and two that have no place in it."""

    SCREENING, RUN_IN, BASELINE, TREATMENT, END, FOLLOW_UP, LAST, UNSCHEDULED, UNKNOWN = range(9)


DAY, VISIT, AFTER_END = "day", "visit", "days after the end"  # series of numbers
DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30.4375, "y": 365.25}
LEAST_DATE = 10_000  # as a spreadsheet numbers its days
LONGEST_RUN_IN = 45  # days
COUNTING = [
    "one two three four five six seven eight nine ten eleven twelve",
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
]
NUMERALS = {word: str(n) for words in COUNTING for n, word in enumerate(words.split(), start=1)}
FOREIGN = {  # French, German, Spanish, Portuguese, Italian and Dutch
    "day": "jour jours tag tage día días dia dias giorno giorni dag dagen",
    "week": "semaine semaines woche wochen semana semanas sem settimana settimane weken",
    "month": "mois monat monate mes mês meses mese mesi maand maanden",
    "baseline": "basal basale",
}
SYNONYMS = NUMERALS | {word: ours for ours, words in FOREIGN.items() for word in words.split()}
HYPHEN = "~"  # stands for the one in `D-14` or `Week-4`, which may be a minus
ARM = r"[_ ]arm[_ ]\d+$| ?\(arm \d+(:.*)?\)$"  # REDCap's, after an event's name or label
TOLERANCE = r"(±|\+ ?/? ?[-−]) ?\d+ ?(d(ays?)?\b|w(ee)?ks?\b)?"
UNIT = r"(?P<unit>h(ours?|rs?)?|d(ays?)?|w(ee)?ks?|w|m(onths?|os?|ths?)?|y(ears?|rs?)?)"
NUMBER = r"(?P<number>−?\d+([.,]\d+)?)"
THERAPY = r"(treatment|therapy|tx|intervention|test|dose)"
START = rf"(base ?line|bl|randomi[sz]ation|1 dose|start of {THERAPY}|{THERAPY} start)"
FINISH = rf"(end of {THERAPY}|eot|{THERAPY} end|(last|final) ({THERAPY}|session|application))"
SINCE = r"(post|after|from|since) ?(the )?"
FILLER = r"visit|v|at|the|of|on|or|end of|treatment|study|clinic|scheduled|safety|primary|observed"
FILLER += r"|assessment|evaluation|period|phase|double blind|[|(/+]"
DERIVED = r"[lbw]ocf|lov|(last|final) (obs\w*|value|available|on treatment)|worst|best|minimum|max"
DERIVED += r"|(?<!\d )min|maximum|mean|average|overall|any|change|derived|imputed|carried forward"
UNSCHEDULED = r"unsch\w*|uns|usv|unplanned|(non|not) ?scheduled|extra|additional|ad hoc|retrieval"
UNSCHEDULED += r"|ungeplant\w*|n(on?|ão) programm?(ad[ao]|at[ao]|ée?)"
EARLY = r"(early|premature) ?(study |treatment )?(term|disc|withdr|exit|end|eot)\w*|etv?|edv?"
EARLY += r"|(withdraw|discontinu)\w*(?!.*\d)|drop ?out"
# In the order in which they are looked for, since the first ones contain the later ones.
PHRASES = {
    "since start": rf"{SINCE}{START}|{START} \+",
    "since finish": rf"{SINCE}{FINISH}|{FINISH} \+|off treatment",
    "before start": rf"(pre|before|prior to) ?{START}",
    "finish": FINISH,
    "screening": r"(pre ?|re ?)?screen(ing)?|scr",
    "run-in": r"(run|lead) ?in",
    "washout": r"wash ?out",
    "baseline": r"base ?line|bl|(?<=^ )(initial|start)(?=( visit)? $)",
    "start": rf"{START}|randomi[sz]ed",
    "pre": rf"(pre|before|prior to) ?{THERAPY}?",
    "post": rf"(post|after) ?{THERAPY}?",
    "follow-up": r"follow ?up|fu|f / u",
    "endpoint": r"end ?point|last",
    "close": r"final|exit|end of (study|trial)|(study )?(end(?! of)|completion)|eos",
}
STAGES = {  # the first phrase that a name has gives its stage
    "baseline": Stage.BASELINE,
    "screening": Stage.SCREENING,
    **dict.fromkeys(["run-in", "washout", "before start"], Stage.RUN_IN),
    **dict.fromkeys(["since finish", "follow-up"], Stage.FOLLOW_UP),
    "pre": Stage.BASELINE,
    **dict.fromkeys(["post", "since start", "finish", "endpoint"], Stage.END),
    "close": Stage.LAST,
}
GUESSES = {  # for a name that is not understood in full; these only ever propose an order
    r"\b(screen|consent|enrol)": Stage.SCREENING,
    r"\b(base|inclu|entry|initial|pre|before)": Stage.BASELINE,
    r"\b(follow|relapse)": Stage.FOLLOW_UP,
    r"\b(end|final|last|post|after)": Stage.END,
    r"\b(mid|inter|during|half)": Stage.TREATMENT,
}


@dataclass(frozen=True)
class Moment:
    """What a name such as `Screening`, `V3 (Week 4)` or `4 weeks post-treatment` says."""

    words: str
    stage: Stage = Stage.UNKNOWN
    marks: Mapping[str, float] = field(default_factory=dict)  # its number in each series
    span: float | None = None  # the days that it names, from whichever anchor
    in_days: bool = False  # and not in weeks or months
    is_derived: bool = False  # as `Week 12 LOCF` is, from other rows

    @property
    def day(self) -> float | None:
        return self.marks.get(DAY)

    @property
    def is_late(self) -> bool:
        """Tell whether it is more than a week into the treatment, and so hardly a baseline."""
        return (self.day or 0) > 7 or Stage.TREATMENT < self.stage <= Stage.LAST

    @property
    def identity(self) -> Hashable:
        """Return what all spellings of one visit share."""
        if self.is_derived or self.stage == Stage.UNKNOWN:
            return self.words
        if self.stage == Stage.UNSCHEDULED:
            return self.stage, re.sub(r"[\d\W]", "", self.words)
        if self.stage == Stage.BASELINE:
            return (self.stage,)
        return (self.stage, *sorted(self.marks.items())) if self.day is None else self.day


def without_arm(name: str) -> str:
    """`week_4_arm_1` and `week_4_arm_2` are one visit."""
    return re.sub(ARM, "", name, flags=re.IGNORECASE)


def read_names(subjects: Mapping[str, Set[str]]) -> dict[str, Moment]:
    """Read a study's names together, given who has each, since one can explain another."""
    moments = {name: parse_moment(name) for name in subjects}
    signed = {n: _with_sign(n, moments, subjects) for n, m in moments.items() if HYPHEN in m.words}
    moments |= signed
    counts = {n: max(map(int, re.findall(r"\d+", m.words)), default=0) for n, m in moments.items()}
    usual = [count for count in counts.values() if count not in LONG]
    for name, count in counts.items():  # visit 99 beside 1 to 4 is the code for any other visit
        if count in LONG and usual[1:] and 0 < 6 * max(usual) < count and not moments[name].in_days:
            moments[name] = Moment(moments[name].words, Stage.UNSCHEDULED)
    taken = {moment.identity for moment in moments.values()}
    for name, moment in moments.items():  # `Week 12 LOCF` is the visit if there is no `Week 12`
        own = replace(moment, is_derived=False)
        if own.identity not in taken and (own.day is not None or own.stage == Stage.BASELINE):
            moments[name] = own
    numbered = {m.marks[VISIT]: name for name, m in moments.items() if VISIT in m.marks}
    has_gap = numbered.keys() & {1, 2, 3} == {1, 3} and (Stage.BASELINE,) in taken
    if has_gap and (first := moments[numbered[1]]).identity == (Stage.TREATMENT, (VISIT, 1)):
        moments[numbered[1]] = Moment(first.words)  # the baseline may be visit 2
    return moments


def compare_moments(first: Moment, second: Moment) -> float:
    """Return a negative number if the first is earlier, and 0 if their names do not tell."""
    if first.stage > second.stage:
        return -compare_moments(second, first)
    if second.stage >= Stage.UNSCHEDULED:
        return 0
    for series in sorted(first.marks.keys() & second.marks.keys()):
        if difference := first.marks[series] - second.marks[series]:
            return difference
    if first.stage == Stage.TREATMENT and second.stage in (Stage.END, Stage.FOLLOW_UP):
        # `Follow-up week 16` is after `Week 12`, whether it counts from the start or the end.
        is_later = first.day is not None and first.day <= max(1, (second.span or 0) - 1)
        return -(is_later or AFTER_END in second.marks)
    if first.stage == Stage.BASELINE and second.marks.get(VISIT, 1) <= 0:
        return 0
    return 0 if first.stage == Stage.FOLLOW_UP else first.stage - second.stage


def likely_place(moment: Moment, halfway: float = 0) -> tuple[Stage, float]:
    """Guess a visit's stage, and its place in that, which is `halfway` if it has no number."""
    stage = moment.stage
    if stage == Stage.UNKNOWN:
        guesses = (guess for words, guess in GUESSES.items() if re.search(words, moment.words))
        stage = next(guesses, Stage.TREATMENT if moment.span else stage)
    return stage, moment.day or moment.span or max(moment.marks.values(), default=halfway)


@cache
def parse_moment(name: str, hyphen: str = "") -> Moment:
    """Read one name, with `hyphen` for a hyphen between a word and its number."""
    spaced = _spaced(name)
    words = re.sub(r"[(/] ", "", spaced) or plain(name)
    text = whole = f" {spaced.replace(HYPHEN, hyphen)} "

    def take(pattern: str) -> list[re.Match[str]]:
        nonlocal text
        phrase = re.compile(rf"(?<= )(?:{pattern})(?= )")
        found, text = list(phrase.finditer(text)), phrase.sub("|", text)
        return found

    is_derived, is_unscheduled, is_early = (bool(take(p)) for p in (DERIVED, UNSCHEDULED, EARLY))
    if re.search(r"\d", text):  # these add nothing to a time, as in `Week 4 pre-dose`
        take(rf"after(?= {NUMBER} {UNIT} )|pre ?dose")
    spans = [*take(f"{UNIT} {NUMBER}"), *take(f"{NUMBER} {UNIT}")]
    spans.sort(key=lambda span: -DAYS[span["unit"][0]])
    lengths = [_number(span) * DAYS[span["unit"][0]] for span in spans]
    span, others = lengths[0] if lengths else None, lengths[1:]
    said, marks = set[str](), dict[str, float]()
    for phrase, pattern in PHRASES.items():
        for found in take(rf"(?:{pattern})(?:(?: visit)? {NUMBER})?"):
            said.add(phrase)
            if found["number"]:  # `Follow-up visit 1` is not `Visit 1`
                marks[phrase if phrase not in ("baseline", "start") else VISIT] = _number(found)
    numbers = take(rf"(visit|v|t|tp|time ?point|(?<=^ ))(?: no)? ?{NUMBER}")
    marks |= {VISIT: _number(numbers[0])} if numbers else {}
    take(FILLER)
    is_derived |= "endpoint" in said and bool(spans or said & {"since start", "baseline"})
    if is_unscheduled or (is_early and not (re.search(" (/|or) ", whole) and (spans or said))):
        day = {} if span is None or said or others else {DAY: span}
        return Moment(words, Stage.UNSCHEDULED, day)

    unknown = Moment(words, span=span, is_derived=is_derived)
    rest = text.replace("|", "").split()
    counts = list(re.finditer(NUMBER, whole))
    if len(counts) == 1 and not (said or spans or is_derived):  # `V3`, `Session 2`, `Semana 4`
        series = re.sub(r"[\d\W]", "", whole) if rest else VISIT
        # A visit that a table does not name is called after its row, which says nothing of time.
        if series == "row" or (number := _number(counts[0])) >= LEAST_DATE:
            return unknown
        return Moment(words, Stage.RUN_IN if number < 0 else Stage.TREATMENT, {series: number})
    if said & {"screening", "run-in"} and not re.sub(r"to|[\d\W]", "", "".join(rest)):
        span, others, rest = None if rest or others else span, [], []  # `Day -28 to -1`
    agree = all(abs(lengths[0] - other) <= max(2, other / 10) for other in others)
    timed = _timed(said, span) if agree and not rest and not numbers[1:] else None
    if not timed or not (said or spans):
        return unknown
    in_days = bool(spans) and spans[0]["unit"][0] == "d"
    return Moment(words, timed[0], timed[1] | marks, span, in_days, is_derived)


def _timed(said: Set[str], span: float | None) -> tuple[Stage, dict[str, float]] | None:
    """Return the stage that some phrases give, and the series in which they count a span."""
    stage = next((stage for phrase, stage in STAGES.items() if phrase in said), Stage.TREATMENT)
    if said & {"baseline", "pre"} and said & {"post", "follow-up", "finish", "close", "run-in"}:
        return None
    if span is None:
        return (Stage.TREATMENT, {DAY: 1}) if said == {"start"} else (stage, {})
    if "before start" in said:
        return stage, {DAY: -abs(span)}
    if stage == Stage.BASELINE:
        return (stage, {DAY: span}) if span <= (7 if "baseline" in said else 1) else None
    if stage < Stage.BASELINE:
        return None if span > 0 and "washout" in said else (stage, {DAY if span <= 0 else "": span})
    if "since start" not in said and (stage == Stage.FOLLOW_UP or "post" in said):
        anchor = "days after treatment" if "post" in said else "days of follow-up"
        return Stage.FOLLOW_UP, {AFTER_END if "since finish" in said else anchor: span}
    return Stage.TREATMENT if span > 0 else Stage.RUN_IN if span else Stage.BASELINE, {DAY: span}


def _spaced(name: str) -> str:
    """Return a name's words and numbers, with a space between each two."""
    text = without_arm(plain(unicodedata.normalize("NFKC", name)))
    text = re.sub(rf"{TOLERANCE}|_|(?<=\d)(st|nd|rd|th)\b", " ", text)
    text = re.sub(r"((?<![^ (\[:])[-–]|\bminus ?)(?=\d)", "−", text)
    text = re.sub(rf"((?<![^\W\d]){UNIT}|^[^\W\d]+(?=-\d+$)) ?[-–] ?(?=\d)", rf"\1 {HYPHEN}", text)
    words = re.findall(rf"[−{HYPHEN}]?\d+(?:[.,]\d+)?|[^\W\d]+|[(/+]", text)
    return " ".join(SYNONYMS.get(word, word) for word in words)


def _number(found: re.Match[str]) -> float:
    return float(found["number"].replace(",", ".").replace("−", "-"))


def _with_sign(
    name: str, moments: Mapping[str, Moment], subjects: Mapping[str, Set[str]]
) -> Moment:
    """A hyphen is a minus where the study's other names do without one, as `D-14` beside `D28`."""
    moment = moments[name]
    word = moment.words.partition(f" {HYPHEN}")[0].rpartition(" ")[2]
    firsts = [f"{word} 0", f"{word} 1"]
    others = {
        other: m
        for other, m in moments.items()
        if HYPHEN not in m.words and m.stage in (Stage.BASELINE, Stage.TREATMENT)
        if any(m.marks.get(series, 0) > 1 for series in moment.marks) or m.words in firsts
    }
    twins = [subjects[other] for other, m in others.items() if m.identity == moment.identity]
    is_spelling = twins and not any(subjects[name] & theirs for theirs in twins)
    if not others or is_spelling or moment.stage not in (Stage.TREATMENT, Stage.SCREENING):
        return moment
    words = {word for m in others.values() for word in m.words.split()}
    is_short = len(word) == 1 or (moment.in_days and word in words)  # `Week-4` may be a slip
    if twins or (is_short and (moment.span or 0) <= LONGEST_RUN_IN):
        return parse_moment(name, "−")
    if moment.day == 1 and all(m.stage != Stage.BASELINE for m in moments.values()):
        return moment  # the baseline either way
    return Moment(moment.words, span=moment.span) if moment.stage == Stage.TREATMENT else moment
