"""Whether a series description or a file name says that a contrast agent was given."""

import re
import unicodedata

_AGENT = (
    r"c|ce|cm|km|mdc|civ|pdc|gd|gad|gado|gadolin(ium|io)|gado(vist|butrol)|gadavist|dotarem|"
    r"(multi|pro)hance|magnevist|omniscan|clariscan|[ck]ontr|[ck]ontrast(e|o|u|em|mittel|li)?|"
    r"enh|enhanced|inj|inject(ion|ed|e)"
)
# These mean the agent only after a plus sign, "post" or a negation: "con" is also Spanish for with.
_WEAK = r"con|iv|g"
_AFTER = r"post|apres|nach|dopo"
_BEFORE = r"pre|before|vor|avant|prima|antes"
_WITHOUT = r"no|non|not|un|without|wo|w\s?out|w\so|ohne|sans|sin|senza|sem|zonder|ut[ae]n|uden|bez"
_WITH = r"w|with|mit|avec|con|com|met|med"
_FILLER = r"iv|i\sv|de|di|del|d|mezzo|medio|meio|produit"
_UNENHANCED = r"nativ[eao]?|natif|plain|blanco|nc|nce|kontrastsiz"

# A word for the agent after those that qualify it, as in "ohne_KM" and "noGd".
PHRASE = rf"(({_AFTER}|{_BEFORE}|{_WITHOUT}|{_WITH}|{_FILLER}|o)[\W_]?){{1,4}}({_AGENT})"
# Any one word about contrast.
WORD = "|".join((_AGENT, _AFTER, _BEFORE, _WITHOUT, _UNENHANCED))

# Phrases that contain one of the words above but are not about contrast.
_UNRELATED = re.compile(
    rf"""\b(
        (pre|post|vor|nach|avant|apres)\ ?
            (op\w*|rt|crt|surg\w*|treat\w*|therap\w*|chemo\w*|radi\w*|biops\w*|resection|
            fossa|proc\w*|sat|scan)
        | ({_WITHOUT})\ ?(fs|fat\w*|sat|spa?ir|mtc?|moco|fc|flow|gap|angle|filter|\d+)
        | c\ ?(spine|sp|spn|cord) | \d+\ cm
        # The name of a whole examination, which has series of both kinds.
        | (({_WITH})\ ((and|und|et|y|e)\ )?({_WITHOUT})
            | ({_WITHOUT})\ ((and|und|et|y|e)\ )?({_WITH})
            | pre\ (and\ )?post)(\ ({_FILLER}))*(\ ({_AGENT}|con))?
    )\b""",
    re.VERBOSE,
)
_DENIED = re.compile(
    rf"""\b(
        ({_WITHOUT}|{_BEFORE})(\ ({_FILLER}))*\ ?({_AGENT}|{_WEAK})
        | o\ ?km | s\ (c|contraste) | pre | {_UNENHANCED}
        | ({_AGENT})\ (no|none|nein|false|off|free|neg|minus)$ | minus\ ({_AGENT})
    )\b""",
    re.VERBOSE,
)
_GIVEN = re.compile(rf"\b({_AFTER}|{_AGENT}|({_AFTER}|with|mit) ?({_AGENT}|{_WEAK}))\b")
_BARE_NEGATION = re.compile(rf"\b({_WITHOUT}|none|false)\b")
# A dash is a minus where it does not join two words: "C-", "C (-)" and "-C", but not "T1-C".
_MINUS = re.compile(
    rf"""((?<![a-z+])|(?<=t1w))({_AGENT}|iv)(-(?![a-z0-9-])|\ ?\(-\)|\ -$)
    | (?<![^\ _])c-(?=fs|ax|sag|cor|tra)
    | (?<![^\ _(])-\)?({_AGENT}|con|iv)(?![a-z0-9+])""",
    re.VERBOSE,
)
_PLUS = re.compile(rf"\+ ?({_WEAK})(?![a-z])|(?<![a-z])({_WEAK})\+")


def stated_in(text: str) -> bool | None:
    """True if the text says that contrast was given, False if it denies it, and else None."""
    text = plain_letters(text).replace("+/-", " w wo ").strip()
    text = _PLUS.sub(" contrast ", _MINUS.sub(" no contrast ", text))
    words = " ".join(re.findall(r"[a-z0-9]+", re.sub(r"t1(w(?!o|ith))?", r"\g<0> ", text)))
    words = " ".join(_UNRELATED.sub(" ", words).split())
    if _DENIED.search(words):
        return False
    if _GIVEN.search(words):
        return True
    return False if _BARE_NEGATION.search(words) else None


def has_minus_sign(text: str) -> bool:
    return _MINUS.search(plain_letters(text)) is not None


def plain_letters(text: str) -> str:
    """In lower case, without accents, and with a hyphen for each kind of dash."""
    text = re.sub("[\u2010-\u2014\u2212]", "-", text.lower()).replace("\u0131", "i")
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
