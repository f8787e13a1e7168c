"""Guessing a field's type from its column's name and values."""

import re
from collections import Counter
from statistics import mean
from typing import Any

from groupcheck.config import FieldType
from groupcheck.tables.cells import text_of
from groupcheck.tables.normal_forms import NORMAL_FORMS
from groupcheck.tables.placeholders import ANY_CASE
from groupcheck.tables.values import MISSING
from groupcheck.tables.whole_numbers import as_whole_number

_DATE = (
    r"\d{4}[-/.]\d\d?([-/.]\d\d?)?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?"
    r"|(\d\d?[ -])?[A-Za-z]{3,9}[ -](\d\d?, )?\d{4}"
)
_NUMBER = r"[-+]?(\d+([.,]\d+|\s\d{3})*|[.,]\d+)([eE][-+]?\d+)?"

# List separators that cannot be part of a name or a title. The parser splits at ; | and commas by default.
_SEPARATOR = re.compile(r"(?<=[\w.)])\s*(\*{1,3}|\|\||;;|::|##?|//|\^\^?|~~?|@@|\$\$?|%%|&&|\+\+|\t|¦|•)\s*(?=[\w(])")
# These match within a column's name, which is in lower case, with _ between words.
_PHONES = (
    r"phone|tel[eé]f|téléphone|rufnummer|landline|msisdn|whatsapp|contact_(no|nr|num)"
    r"|(^|_)(tel|tlf|telnr|telno|fon|mob|mobi[el]l?e?|m[oó]vil|cell|celular|cellulare|handy(n[a-z]+)?|gsm|portable|fax)(_|$)"
)
_CODES = (
    r"zip|post|code|c[oó]digo|phone|ssn|isbn|mail|passport|^(cp|cap|npa|psc)$|vat_n"
    r"|(^|_)(plz|cep|iban|issn|ean|gtin|upc|sku|vin|nino|cpf|cnpj|siret|siren)(_|$)"
)
_PLACES = r"coord|location|position|point|geo|gps|lat_?(lo?ng?|lon)"

_PHONE = r"(?=(\D*\d){7})(?!\d+\.\d+$).*"
# These spellings need no telling name: +44 20 7946 0958, (020) 7946 0958, 020 7946 0958 and 720-555-0180.
_SURE_PHONE = r"(?=(\D*\d){9})(\+[1-9][-\d ()]+|\(\d{2,5}\)[-\d ]+|0[1-9]\d{0,3} [\d ]+|(1-)?\d{3}[-.]\d{3}[-.]\d{4})"
_POINT = r".*(°|\.\d.*\.\d|,\d+\D+\d+,\d).*"
_SURE_POINT = r"(?!\[).*(°|\.\d{3}.*\.\d{3}|,\d{4}.*,\d{4}).*"
_CODE = r"(?=.*\d)(?!.*[a-z]{4})[^\W_]+([ ./-]+[^\W_]+){0,8}"
_SURE_CODE = r"(?=.*\d)(?=.*[A-Z])(?!.*[A-Z]{5})[A-Z\d]+([ /-][A-Z\d]+){0,3}"
_MOST = 0.7


def names_a_code(words: str) -> bool:
    return bool(re.search(_CODES, words))


def list_separator(values: list[Any]) -> str | None:
    """Return the unusual separator that the values use as lists, if any.

    At least a fifth of the values must contain it and, unless it is **, the number of times must vary between values.
    """
    found = [_SEPARATOR.findall(value[:1000]) for value in values if isinstance(value, str) and "://" not in value]
    for mark, holders in Counter(mark for marks in found for mark in set(marks)).most_common(1):
        if holders >= len(values) / 5 and (mark == "**" or len({marks.count(mark) for marks in found}) > 1):
            return mark
    return None


def _is(kind: FieldType, text: str | None) -> bool:
    return bool(NORMAL_FORMS[kind]((text or "")[:1000]))


def are_points(latitudes: list[Any], longitudes: list[Any]) -> bool:
    """Whether most values of two columns are degrees."""
    return all(
        mean(_is("coordinates", form.format(value)) or str(value).lower() in ANY_CASE for value in values) > _MOST
        for form, values in (("{}, 1", latitudes), ("1, {}", longitudes))
    )


def field_type(words: str, values: list[Any]) -> FieldType | None:
    """Guess a column's type, or return None if it has nothing to compare. `words` is its name in lower case."""
    of_people = re.search(r"name|author|owner|person|member|creator", words)
    lists = [value for value in values if isinstance(value, list)]
    if lists and all(isinstance(item, float) for items in lists for item in items):
        if re.search(_PLACES, words) and all(
            len(items) == 2 and _is("coordinates", text_of(items)) for items in lists[:20]
        ):
            return "coordinates"
        return "vector" if len(set(map(len, lists))) == 1 else "set"
    texts = [as_whole_number(str(value).strip()) for value in values]
    texts = [text for text in texts if text.lower() not in MISSING and text.lower() not in ANY_CASE]
    if not texts or isinstance(values[0], bytes):
        return None

    def share(pattern: str) -> float:
        return mean(bool(re.fullmatch(pattern, text[:1000], re.DOTALL)) for text in texts)

    def are(kind: FieldType) -> bool:
        return mean(_is(kind, text) for text in texts) > _MOST

    if not lists:
        if share(r"(\S+\s+){0,4}\S+@[\w-]+\.\w.*") > _MOST and share(r"\[.*") < 0.3 and are("email"):
            return "email"
        if share(_POINT if re.search(_PLACES, words) else _SURE_POINT) > _MOST and are("coordinates"):
            return "coordinates"
        is_named = re.search(_PHONES, words) and not re.search(r"(^|_)(id|key)$", words)
        if (share(_PHONE) > _MOST and share(_DATE) < _MOST if is_named else share(_SURE_PHONE) > 0.5) and are("phone"):
            return "phone"
    if share(r"\[[-\d.eE,\s]*\.[-\d.eE,\s]*\]?") == 1:
        return "vector"
    if lists or share(r"\[.*|.*[;|].*") > 0.3 or list_separator(values):
        return "names" if of_people else "set"
    if share(_DATE) > 0.7 or (re.search(r"date|dob|birth|born", words) and share(rf"{_DATE}|\d{{8}}|\d{{5}}") > 0.7):
        return "date"
    is_code = names_a_code(words) or re.search(r"(^|_)(id|key)$", words)  # close ids do not mean similar records
    is_varied = len(set(texts)) > min(len(texts) / 2, 50)
    if share(_CODE) > _MOST if is_code else is_varied and not of_people and share(_SURE_CODE) > 0.9:
        return "code"
    if share(_NUMBER) == 1:  # a number loses its leading zeros, and its digits after the fifteenth
        return "code" if is_code or share(r"0\d+|\d{16,}") else "number"
    length = mean(len(text.split()) for text in texts)
    if (of_people or is_code) and length <= 4:
        return "name"
    return "text" if length > 2 else "category" if len(set(texts)) <= len(texts) / 2 else "name"
