"""Removal of passwords and tokens from text that is printed, logged or stored."""

import re

_PASSWORD_KEY = r"[\w.-]{0,40}(?:password|passwd|pwd)[\w.-]{0,40}"
_TOKEN_KEY = r"[\w.-]{0,40}(?:secret|token|key|credential|signature|sig\b)[\w.-]{0,40}"
_NOT_REDACTED = r"(?!\*\*\*(?![^\s&;#.,:'\")]))"
_QUOTED_VALUE = r"""'(?:\\.|[^'\\])*'(?!\w)|"(?:""|[^"])*"|\{(?:\}\}|[^}])*\}"""

# In each pattern, group 1 is the text before the secret. Passwords are often pasted unescaped, so a match extends to
# the last possible delimiter. Text that was resolved as a path has a directory before it, and :/ in place of ://.
_SECRET_PATTERNS = (
    # ?password=a b&sslmode=require
    rf"((?:[?&]|%3B){_PASSWORD_KEY}(?:=|%3D)){_NOT_REDACTED}.*?(?=&[\w.]+=|$)",
    # ?token=abc
    rf"((?:[?&;]|%3B){_TOKEN_KEY}(?:=|%3D))[^&\s]+",
    # libpq's password='a b', and ODBC's PWD={a;b}
    rf"((?<![a-z])(?:ssl|pg)?(?:password|passwd|pwd) *= *+){_NOT_REDACTED}"
    rf"(?:{_QUOTED_VALUE}|.+?(?=&[\w.]+=|;[\w ]+=| +\w+ *=|$))",
    # A text that starts with its only URL: the password may contain spaces.
    r"\A(?!.*://.*://)([\w+.:-]+://[^\s:/]*:)(?!\*\*\*@[^\s@]*(?:\s|$)).*(?=@)",
    # scheme://user:a few words@host
    r"(:/+[^\s:/]*:)(?!\d+(?:[/?\s:,.]|$)|[/\\])[^\s@]*(?: [^\s@]+){1,5}(?=@)",
    # scheme://user:password@host
    r"((?::/|//)[^\s:/]*:)\S*(?=@)",
    # scheme://user:password, where a port is expected
    r"(\w\w://?[^\s:/@\[]+:)(?!\d*[.,:;)'\"]*(?:[/?#\s]|$)|\d+;\w+=)[^\s@]*(?=\s|$)",
    # user:password@host, and Oracle's thin:user/password@host
    r"((?<![^\s'\"(/])[a-z_][\w.-]*:(?![/\\])|:thin:\w+/)[^\s:]+(?=@[\w(])",
)


def redact_passwords(text: str) -> str:
    """Return `text` with `***` in place of each secret in a URL or a connection string.

    >>> redact_passwords("host=db user=ann password='a b' port=5432")
    'host=db user=ann password=*** port=5432'
    """
    if not re.search(r"(?i):/|//|:\S+@|(?:pass|pwd)[\w.-]* *(?:=|%3D)", text):
        return text
    for pattern in _SECRET_PATTERNS:
        text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE | re.MULTILINE)
    return text
