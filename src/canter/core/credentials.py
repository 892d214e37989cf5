"""Telling credentials from other keywords, so that they are stored and shown nowhere."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MARKER = "<a credential>"
SHORTEST_SCRUBBED = 4  # a shorter one would be found in any text

_CERTAIN = re.compile(
    r"(^|_)(\w*pass(word|wd|phrase)|pwd?|(^|db_|user_|smtp_)pass|credentials?"
    r"|(api|access|private|secret|licen[cs]e|subscription|account|app|client|service)_?keys?)(_|$)"
)
_LIKELY = re.compile(r"(^|_)(\w*secrets?|auth|authorization|bearer|cookies?|\w*token)(_|$)")
_INNOCENT = re.compile(
    r"(^|_)(pad|eos|bos|unk|mask|sep|cls|stop|start|end)_token$"
    r"|_(path|file|dir|url|type|mode|length|size|count)$"
)
_PLAIN = re.compile(r"[A-Z]{0,5}|[-\d.]{0,5}|(?i:none|basic)")  # a ticker, a count or a setting
_LONG_KEY = re.compile(r"(?=.*\d)[\w+/=.-]{20,}")
_IN_TEXT = re.compile(
    r"://(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{16,}))@"  # in a URL
    r"|(?i:(?:password|pwd|token|secret|api[_-]?key|[?&](?:key|sig))(?:=|\"?: *\")([^&;\s\"]+))"
    r"|(?i:(?:--[\w-]*(?:password|token|secret|api[_-]?key)|^bearer) (\S+))"
    r"|^((?:sk-|sk_live_|ghp_|github_pat_|glpat-|hf_|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{16,})"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*)"
)

_seen: set[str] = set()  # in this process, to be kept out of messages


def is_credential(name: Any, value: Any) -> bool:
    words = re.sub(r"[\W_]+", "_", re.sub(r"([a-z])([A-Z])", r"\1_\2", str(name))).lower()
    texts = list(_texts(value))
    if isinstance(value, str) and _IN_TEXT.search(value):
        return True
    if isinstance(value, bool | None) or _INNOCENT.search(words):
        return False
    is_key = re.search("(^|_)key$", words) and any(map(_LONG_KEY.fullmatch, texts))
    is_likely = _LIKELY.search(words) and not all(map(_PLAIN.fullmatch, texts))
    return bool(is_key or is_likely or _CERTAIN.search(words))


def redacted(value: Any, name: Any = "") -> Any:
    """Return `value` with a marker for each credential in it.

    From now on, messages hide them too.
    """
    if is_credential(name, value):
        texts = [*_texts(value)]
        inner = (part for text in texts for found in _IN_TEXT.findall(text) for part in found)
        _seen.update(x for x in (*texts, *inner) if len(x) >= SHORTEST_SCRUBBED and x != MARKER)
        return MARKER
    if isinstance(value, dict):
        return {key: redacted(inner, key) for key, inner in value.items()}
    if type(value) in (list, tuple):
        # In a list of flags or a pair, a name stands before its value.
        names = (
            "",
            *(x if isinstance(x, str) and (x[:1] == "-" or len(value) == 2) else "" for x in value),
        )
        return type(value)(map(redacted, value, names))
    return value


def scrubbed(text: str) -> str:
    for secret in sorted(_seen, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MARKER, text)
    return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")
    elif isinstance(value, int):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)
