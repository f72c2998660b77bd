"""The many spellings of a log's level, a span's failure and a root's parent."""

import polars as pl

_LEVELS = {
    **dict.fromkeys(("TRACE", "DEBUG", "DBG", "FINE", "VERBOSE", "D", "7", "10", "20"), "DEBUG"),
    **dict.fromkeys(("INFO", "INF", "INFORMATION", "NOTICE", "I", "5", "6", "30"), "INFO"),
    **dict.fromkeys(("WARN", "WARNING", "WRN", "W", "4", "40"), "WARN"),
    **dict.fromkeys(("ERROR", "ERR", "SEVERE", "FATAL", "CRITICAL", "CRIT", "PANIC"), "ERROR"),
    **dict.fromkeys(("ALERT", "EMERG", "FAIL", "E", "F", "0", "1", "2", "3", "50", "60"), "ERROR"),
}
_WORDS = "TRACE|DEBUG|INFO|WARN|WARNING|ERROR|SEVERE|FATAL|CRITICAL"
# A level in capitals, in brackets or after its key. The word "error" in a sentence is not one.
_STATED = rf'(?-u:\b(?:{_WORDS})\b|(?i:(?:\[|(?:level|severity)"? ?[=:] ?"?)(?:{_WORDS})\b))'
_SUCCEEDED = (
    r"^(?:0(?:\.0)?|[1-3]\d\d(?:\.0)?|false|f|no|n|none|null|nan|-|success(?:ful)?|succeeded"
    r"|(?:status_?code_)?(?:ok|unset))$"
)


def log_level(message: pl.Series, stated: pl.Series | None = None) -> pl.Series:
    """From the level's own column, or else from the message."""
    if stated is not None and not stated.has_nulls():
        return _level(stated)
    within = _level(message.str.extract(_STATED, 0).str.extract(r"([A-Za-z]+)$"))
    return within if stated is None else _level(stated).fill_null(within)


def _level(word: pl.Series) -> pl.Series:
    return word.str.to_uppercase().replace_strict(_LEVELS, default=None, return_dtype=pl.String)


def failed(status: pl.Series) -> pl.Series:
    """From an error flag, an error's text, or an HTTP, gRPC or OpenTelemetry status."""
    kinds = status.unique().drop_nulls()
    errors = kinds.filter(~kinds.str.to_lowercase().str.contains(_SUCCEEDED))
    return status.is_in(errors.implode()).fill_null(False)


def not_succeeded(success: pl.Series) -> pl.Series:
    return success.str.contains(r"(?i)^(?:false|f|no|n|0|0\.0)$").fill_null(False)


def parent(parent_id: pl.Series, span_id: pl.Series) -> pl.Series:
    """Null for a root, which some formats give a word, zeros or its own id."""
    if parent_id.str.ends_with(".0").any() and not span_id.str.ends_with(".0").any():
        parent_id = parent_id.str.strip_suffix(".0")  # pandas makes floats of ids with gaps
    words = ("root", "None", "none", "null", "NULL", "nan", "NaN", "N/A", "NA", "-", "-1", "0" * 16)
    root = parent_id.is_in(words) | (parent_id == span_id)
    return pl.select(pl.when(~root).then(parent_id)).to_series()
