"""Hide secrets and e-mail addresses in text that leaves for a model, a client or a webhook.

A secret is known by its shape or by the name before it, never by its entropy, which would also
take trace ids and pod names. Every pattern starts at a fixed word or at the start of a run of
characters, and none backtracks without a bound, so the time is linear in the text.
"""

import re

SECRET = "[secret]"
EMAIL = "[email]"

# Without its END line (the output was cut), a key is its headers and the base64 that follows.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z0-9 ]{0,40}-----"
    r"|(?:(?:\s|\\[rn])*+(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): [\w,-]++))*+)"
)
_KNOWN_SHAPE = re.compile(
    r"""(?:(?<![\w-])|(?<=\\[nrt])|(?<=%3D)|(?<=%20))(?:
        sk-(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{8,}+   # model providers
      | sk-(?=[a-z0-9-]{0,200}+[A-Z_]|[\w-]{0,40}[a-z0-9]{20})[\w-]{16,}+  # but no pod `sk-api-…`
      | [sr]k_(?:live|test)_\w{10,}+ | whsec_\w{16,}+           # Stripe
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b                             # AWS
      | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+                    # Google
      | gh[pousr]_\w{20,}+ | github_pat_\w{20,}+ | glpat-[\w-]{16,}+
      | xox[abeprs]-[\w-]{10,}+ | xapp-\d-[\w-]{10,}+           # Slack
      | (?:hf|npm|gsk|glsa)_[A-Za-z0-9]{30,}+\w*+ | hvs\.[\w-]{20,}+ | pypi-AgE[\w-]{20,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                            # SendGrid
      | eyJ[\w-]{8,}+(?:\.[\w-]*+){1,4}                         # JSON web tokens
    )""",
    re.VERBOSE | re.ASCII,
)
_WEBHOOK = re.compile(
    r"(hooks\.slack\.com/(?:services|workflows|triggers)/|discord\.com/api/webhooks/)[\w/-]++"
)
# The password runs to the last @ of the authority, since people leave an @ in it unescaped.
_URL_PASSWORD = re.compile(r"""(://[^\s:/"'\[]{0,128}+:)[^\s/"']{1,256}(?=@)""")
_DSN_PASSWORD = re.compile(r"""(?<=\w:)[^\s:/"']{1,128}(?=@(?:tcp|unix)\()""")
_CREDENTIALS = re.compile(
    r"""((?i:authorization)\\?["']?\]?[ \t]{0,8}[:=][ \t]{0,8}\[?\\?["']?
         (?i:bearer|basic|token|apikey|negotiate)[ ]{1,8}
       | \b(?i:bearer)[ ]{1,8}(?=[\w.~+/-]{20}|(?=[\w.~+/-]{8})[A-Za-z_.-]{0,20}+\d)
       | \bcurl\b[^\n]{0,200}?[ ](?:-u|--user)[ =]["']?[^\s:]{1,64}:
       )[^\s"'\\,;\]]++""",
    re.VERBOSE,
)
_COOKIES = re.compile(
    r"""((?i:cookie)\\?["']?:[ ]{0,8}\[?\\?["']?)[\w.-]{1,64}=[^\s"'\\;]*+"""
    r"""(?:;[ ]?[\w.-]{1,64}=[^\s"'\\;]*+)*+"""
)
_PASSWORD_NAME = r"pass(?:word|wd|phrase)|(?<![a-z])(?:pwd|pass)"
_KEY_NAME = (
    r"secret|token|credentials?|authorization|(?:session|sess)[_-]?id|(?<=[?&])(?:sig|signature)"
    r"|(?:api|access|account|secret|private|signing|encryption|license|master|auth)[_-]?key"
)
_NAMED = re.compile(
    rf"""(?P<lead>
            (?:(?P<password>{_PASSWORD_NAME})|{_KEY_NAME})
            (?:\\{{0,3}}["']\]?)?[ \t]{{0,8}}(?:=>|:=|=(?!=)|:(?!:))[ \t]{{0,8}}
          | --(?:[a-z]{{1,20}}-){{0,3}}(?:(?P<flag>password)|token|secret|api-key)[ ](?!-)
          | <(?P<tag>password|secret|token|api_?key)>
        )
        (?: (?P<quote>\\{{0,3}}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){{1,512}}+)(?=(?P=quote))
          | (?P<open>\\{{0,3}}["'])?(?P<bare>(?:[^\s"'\\,;&<>\[\]{{}}]|[,;&](?=[^\s"'=\\]{{1,32}}+(?!\S)))++)
        )""",
    re.VERBOSE | re.IGNORECASE,
)
_MEASUREMENT = re.compile(r"[-+]?\d{1,12}(?:\.\d++)?(?:e[-+]?\d+)?(?:%|[a-zµ]{1,3})?[.)]*", re.I)
_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,12})[.:)]*")
_NO_VALUE = re.compile(r"(?:null|none|nil|true|false|yes|no|\*+|\[secret\])[.)]*", re.IGNORECASE)
_EMAIL = re.compile(
    r"(?<![\w.+-])(?:(?<=\\)[nrt])?+(?P<address>[\w.+-]++(?:@|%40)(?:[^\W_][\w-]{0,62}+\.){1,8}"
    r"(?!(?:service|socket|timer|slice|scope|mount)\b)[^\W\d_]{2,24}+)(?![\w-])"
)


def mask(text: str) -> str:
    """The text with `[secret]` and `[email]` in place of what must not leave. Idempotent."""
    text = _PRIVATE_KEY.sub(SECRET, text)
    text = _KNOWN_SHAPE.sub(SECRET, text)
    text = _DSN_PASSWORD.sub(SECRET, text)
    for pattern in (_WEBHOOK, _URL_PASSWORD, _COOKIES):
        text = pattern.sub(rf"\1{SECRET}", text)
    text = _CREDENTIALS.sub(_mask_credentials, text)
    text = _NAMED.sub(_mask_named, text)
    return _EMAIL.sub(lambda found: found[0].removesuffix(found["address"]) + EMAIL, text)


def _mask_credentials(found: re.Match[str]) -> str:
    return found[0] if found[0][len(found[1]) :].startswith("[") else found[1] + SECRET


def _mask_named(found: re.Match[str]) -> str:
    value = found["quoted"] or found["bare"]
    if _NO_VALUE.fullmatch(value) or value.endswith(f" {SECRET}"):
        return found[0]
    if not (found["password"] or found["flag"] or found["tag"]):
        # `ms_per_token=12.5` is a measurement, and `invalid token: expired` a sentence.
        prose = not found["quoted"] and found["lead"].endswith(": ") and _WORD.fullmatch(value)
        if prose or _MEASUREMENT.fullmatch(value):
            return found[0]
    return found["lead"] + (found["quote"] or found["open"] or "") + SECRET
