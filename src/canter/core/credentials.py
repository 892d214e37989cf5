"""Telling credentials from other keywords, so that they are stored and shown nowhere."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MARKER = "<a credential>"
SHORTEST_SCRUBBED = 4  # a shorter one would be found in any text

_ANY_VALUE = re.compile(r"(^|_)(\w*pass(word|wd|phrase)|pwd|credentials?)(_|$)")
_TEXT_VALUE = re.compile(
    r"(^|_)(\w*secrets?|auth|authorization|bearer|cookies?|pass|\w*token"
    r"|(api|access|private|secret|licen[cs]e|subscription|account|app|client|service)_?keys?)(_|$)"
)
_INNOCENT = re.compile(
    r"(^|_)(pad|eos|bos|unk|mask|sep|cls|stop|start|end)_token$|_(path|file|dir|url|type|mode)$"
)
_LONG_KEY = re.compile(r"(?=.*\d)[\w+/=.-]{20,}")
_IN_TEXT = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@"  # in a URL
    r"|(?i:(?:^|[?&; ])[\w-]*(?:password|pwd|token|secret|api[_-]?key|sig)=([^&;\s]+))"
    r"|(?i:^bearer (\S+))"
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
    return bool(is_key or _ANY_VALUE.search(words) or (any(texts) and _TEXT_VALUE.search(words)))


def redacted(value: Any, name: Any = "") -> Any:
    """`value` with a marker for each credential in it. From now on, messages hide them too."""
    if is_credential(name, value):
        texts = [*_texts(value)] or [str(value)]
        inner = (part for text in texts for found in _IN_TEXT.findall(text) for part in found)
        _seen.update(x for x in (*texts, *inner) if len(x) >= SHORTEST_SCRUBBED and x != MARKER)
        return MARKER
    if isinstance(value, dict):
        return {key: redacted(inner, key) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(redacted, value))
    return value


def scrubbed(text: str) -> str:
    for secret in sorted(_seen, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MARKER, text)
    return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)
