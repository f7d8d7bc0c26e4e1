"""Turns any text into LaTeX that prints it, and that pdfLaTeX compiles with no package."""

import re
import unicodedata

from forecast_assets.utils.safe_text import terminal_safe

# XeLaTeX and LuaLaTeX set the character itself. pdfLaTeX would stop at it, so there it is shown by its number.
UNICODE_MACRO = r"\providecommand{\unicodechar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}"

_GREEK = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "`": "textasciigrave",
    "<": "textless", ">": "textgreater", "|": "textbar",
    "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "\u0131": "i",
    "£": "pounds", "€": "texteuro", "¥": "textyen", "¢": "textcent", "§": "S", "©": "copyright", "°": "textdegree",
    "®": "textregistered", "™": "texttrademark", "·": "textperiodcentered", "•": "textbullet", "…": "ldots",
    "\u2013": "textendash", "\u2014": "textemdash", "¡": "textexclamdown", "¿": "textquestiondown",
    "\u2018": "textquoteleft", "\u2019": "textquoteright", "“": "textquotedblleft", "”": "textquotedblright",
}  # fmt: skip
_MATHS = {"\u2212": "-", "\u00d7": r"\times", "±": r"\pm", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "→": r"\to"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)


def _greek(name: str) -> str:
    size = "CAPITAL" if name.istitle() else "SMALL"
    return unicodedata.lookup(f"GREEK {size} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_REPLACEMENTS = {
    **{special: f"\\{special}" for special in "#$%&_{}"},
    # After the `\\` that ends a row, these would be read as its arguments.
    **{special: f"{{{special}}}" for special in "[]*"},
    # The default font has no straight quote, and babel may give the character a meaning.
    '"': r"\texttt{\char34}",
    **{character: f"\\{command}{{}}" for character, command in _COMMANDS.items()},
    **{character: f"${command}$" for character, command in _MATHS.items()},
    **{_greek(name): f"$\\{name}$" for name in _GREEK.split()},
}


def latex_text(text: str) -> str:
    """One line. If the result uses `\\unicodechar`, `UNICODE_MACRO` must come before it."""
    line = " ".join(unicodedata.normalize("NFC", terminal_safe(text)).split())
    # Two of these in a row would be set as one dash or quote.
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_character, line)))


def _character(character: str) -> str:
    if character in _REPLACEMENTS or character.isascii():
        return _REPLACEMENTS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"\\unicodechar{{{character * character.isprintable()}}}{{{ord(character):04X}}}"
