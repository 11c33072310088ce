"""The calendar that every site keeps. Ticks are recgym's, of five minutes, counted from 1970."""

from recgym.features.articles import TICKS_PER_DAY

OPENING = 20_458 * TICKS_PER_DAY  # Monday 2026-01-05, when `demo` opens
LOG_START = OPENING + 2 * TICKS_PER_DAY  # by now the counters are warm and a ranker is trained
SPLIT_START = LOG_START + 3 * TICKS_PER_DAY
LOG_END = LOG_START + 7 * TICKS_PER_DAY
HANDOVER = LOG_END + TICKS_PER_DAY
CLOSING = HANDOVER + 3 * TICKS_PER_DAY
