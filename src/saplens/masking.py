"""Which fields hold personal or secret values, and what is left to show of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate
from math import sqrt

from saplens.definitions import FieldDefinition, name_key
from saplens.results import ColumnProfile, Frequencies
from saplens.settings import Options

NAME_OR_ADDRESS = "name or address"
SECRETS = (
    "BCODE XUCODE OCOD[1-5] PASSCODE PWD_SHA1 PWDSALTEDHASH PWD_HASH_STRING RFCAUTH "
    "PASSWORD PASSWORT PASSWD"
)
SECRET_IN_TABLE = {("RFCDES", "RFCOPTIONS"), ("RSECTAB", "DATA")}

# Field names, data elements and domains. Each also matches as a part: USNAM_MKPF, ZZ_EMAIL.
PERSONAL = {
    NAME_OR_ADDRESS: (
        "NAME_?[1-4] NAMEV NAME_(FIRST|LAST|TEXT|CO|ORG[1-4]|LST2) NAMEMIDDLE NICKNAME BIRTHNAME "
        "AD_NAME(FIR|LAS|MID) AD_NAMTEXT BU_NAME(P_[FL]|OR[1-4]|MID) VORNA NACHN ENAME SNAME "
        "VNAMC NCHMC ZNME[1-4] MCOD[1-3] MCDD[1-3] MC_(NAME|CITY|STREET)[12]? SORTL BU_SORT[12] "
        "(FIRST|LAST|FULL|SUR|FAMILY|GIVEN|CUSTOMER|VENDOR|EMPLOYEE|CONTACT)_?NAME "
        "VORNAME NACHNAME VERKF EVERK AFNAM WEMPF SACHN "
        "STRAS ZSTRA STREET STRASSE STR_SUPPL[1-3] HOUSE_NUM[1-3] HAUSN PFACH PO_BOX "
        "ORT0[12] ZORT[12] CITY[12] PSTL[Z2] ZPSTL POST_CODE[1-3] (POSTAL|ZIP|POST)_?CODE "
        "ADDRESS(?!_?(NUM|ID|NO)) POSTLEITZAHL PLZ ANSCHRIFT"
    ),
    "phone number or e-mail": (
        "TELF[12X] TELNR TELBX TELX1 TELTX (TEL|FAX|MOB)_NUMBER AD_(TL|FX)NMBR1? PHONE TELEFON "
        "TELEPHONE_?(NUMBER|NO|[12]) SMTP_ADDR SMTP_SRCH AD_SMTPADR E_?MAIL INTAD ^MOBILE$"
    ),
    "user name": (
        "ERNAM AENAM USNAM PPNAM UNAME BNAME XUBNAME SYUNAME AS4USER CDUSERNAME ANAME CRUSR CHUSR "
        "USER_?(NAME|ID) (CREATED|CHANGED|ENTERED)_?BY ED_USER ERFASSER "
        "BENUTZER(NAME)? (ANGELEGT|GEÄNDERT|ERFASST)_VON"
    ),
    "bank or card number": (
        "BANKN BNKN2 [ZU]BNKN BKREF BU_BANKN Z?IBAN KOINH ACCNAME CCNUM CCNAME "
        "(CARD|ACCOUNT)_?HOLDER (CREDIT_?)?CARD_?(NUMBER|NO) BANK_?ACCOUNT"
    ),
    "tax or identity number": (
        "STCD[1-6] STCEG(?!_L) STENR TAXNUM(XL)? BPTAXNUM TAX_?(NUMBER|ID) PERID SSN PERNR PERSNO "
        "IDNUMBER PASSPORT STEUERNUMMER VAT_?(REGISTRATION|NUMBER|NO|ID)"
    ),
    "birth or sex": (
        "GBDAT GBORT GBJHR SEXKZ GESCH BIRTHDT BIRTHPL BIRTH_?DATE DATE_OF_BIRTH DOB GEBURTSDATUM"
    ),
    "pay": "ANSAL BET(0[1-9]|[1-3][0-9]|40) PAD_AMT7S SALARY WAGE GEHALT",
    "free posting text": "SGTXT BKTXT (ITEM|HEADER)_TEXT (BUCHUNGS|POSITIONS|BELEGKOPF)TEXT",
    "copy of any field": "VALUE_(OLD|NEW) CDFLDVAL[NO]",
}
# Here a name or an address is that of a company, a plant or a bank.
ORGANISATIONS = re.compile(r"T000|T001[A-Z]?|T005[A-Z]?|T880|T500P|TVKO|TVST|TGSB|BNKA")
# Here even SAP GUI's vaguest labels, unresolved for lack of a dictionary, mean someone's details.
PARTNERS = re.compile(r"(KN|LF|AD|BUT|US)\w+|.*(CUSTOMER|VENDOR|SUPPLIER|EMPLOYEE|PARTNER|USER).*")
LABELS = {"NAME", "CITY", "ORT", "SEARCH TERM", "SUCHBEGRIFF"}
PERSONNEL = re.compile(r"P[AB]\d{4}|PCL\d")
PERSONNEL_FRAME = {"MANDT", "SUBTY", "OBJPS", "SPRPS", "SEQNR", "AEDTM", "WAERS", "BUKRS", "WERKS"}


def _whole_parts(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:ZZ|YY)?(?:{'|'.join(names.split())})(?:$|_)")


SECRET_NAMES = _whole_parts(SECRETS)
PERSONAL_NAMES = {reason: _whole_parts(names) for reason, names in PERSONAL.items()}


def _names(field: str, definition: FieldDefinition | None) -> tuple[str, ...]:
    names = (field, definition.element, definition.domain) if definition else (field,)
    return tuple(re.sub(r"\W+", "_", name.upper()) for name in names if name)


def is_secret(table: str, field: str, definition: FieldDefinition | None) -> bool:
    """Password hashes and the like, which are never fetched."""
    return (table, field.upper()) in SECRET_IN_TABLE or _has_secret_name(field, definition)


@lru_cache(maxsize=4096)
def _has_secret_name(field: str, definition: FieldDefinition | None) -> bool:
    return any(map(SECRET_NAMES.search, _names(field, definition)))


@lru_cache(maxsize=4096)
def _reason_by_name(field: str, definition: FieldDefinition | None) -> str:
    names = _names(field, definition)
    reasons = (why for why, known in PERSONAL_NAMES.items() if any(map(known.search, names)))
    return next(reasons, "")


def names_field(pattern: str, table: str, field: str) -> bool:
    """Whether a user's FIELD or TABLE-FIELD, with * for any text, means this field."""
    spellings = (field, f"{table}-{field}", f"{table}.{field}")
    wanted = name_key(pattern)
    return any(key == wanted or fnmatchcase(key, wanted) for key in map(name_key, spellings))


class Masking:
    def __init__(self, options: Options) -> None:
        requests = ((options.mask, "masked on request"), (options.unmask, ""))
        self._requests = [(names, verdict) for names, verdict in requests if names]

    def reason(
        self, table: str, field: str, definition: FieldDefinition | None, seen: str = ""
    ) -> str:
        """Why a field is masked, or "". `seen` is what its values gave away."""
        for names, verdict in self._requests:
            if any(names_field(name, table, field) for name in names):
                return verdict
        reason = _reason_by_name(field, definition)
        if not definition and field in LABELS and PARTNERS.fullmatch(table):
            reason = NAME_OR_ADDRESS
        if reason == NAME_OR_ADDRESS and ORGANISATIONS.fullmatch(table):
            reason = ""
        if not reason and PERSONNEL.fullmatch(table) and field not in PERSONNEL_FRAME:
            reason = "personnel record"
        return reason or seen


def masked(column: ColumnProfile, reason: str) -> ColumnProfile:
    """The counts without the values. A pattern of symbols alone would be the value itself."""
    patterns = [(p, n) for p, n in column.patterns if p.isascii() and ("X" in p or "9" in p)]
    return replace(
        column,
        masked=reason,
        minimum=None,
        maximum=None,
        numbers=None,
        dates=None,
        histogram=None,
        values=Frequencies(),
        labels=(),
        totals=(),
        patterns=Frequencies(*zip(*patterns, strict=True)),
    )


@dataclass(frozen=True, eq=False)
class Sign:
    """Personal data told by its values."""

    reason: str
    shape: str  # a regex that finds suspects among shapes such as XX99 9999
    form: str  # a regex, for Arrow and Python alike, whose group is the candidate
    is_real: Callable[[str], bool] = bool
    chance: float = 0  # that something else of this form passes `is_real`

    def confirms(self, texts: Sequence[str]) -> bool:
        """Whether most candidates are real, or far more than would be by chance."""
        verdicts = [self.is_real(found) for text in texts for found in re.findall(self.form, text)]
        expected = self.chance * len(verdicts)
        return sum(verdicts) > min(len(verdicts) / 2, expected + 4 * sqrt(expected) + 2)


GAP = "[ \u00a0-]"
IBAN = f"(?:^|[^A-Za-z0-9])([A-Za-z]{{2}}[0-9]{{2}}(?:{GAP}?[A-Za-z0-9]){{11,30}})"
ISSUED_CARDS = (  # by their issuers' prefixes and lengths; _ is where a gap may be
    "4[0-9]{3}(?:_[0-9]{4}){3}(?:_[0-9]{3})?",
    "(?:5[1-5]|2[2-7]|35)[0-9]{2}(?:_[0-9]{4}){3}",
    "3[47][0-9]{2}_[0-9]{6}_[0-9]{5}",
    "3[068][0-9]{2}_[0-9]{6}_[0-9]{4}",
    "6[0245][0-9]{2}(?:_[0-9]{4}){3}[0-9]{0,3}",
)
CARD_START = "(?:^|[^0-9.]|[^0-9][.])"  # not the decimals of a float
CARD = f"{CARD_START}({'|'.join(ISSUED_CARDS)})(?:$|[^0-9])".replace("_", f"{GAP}?")


def _is_iban(text: str) -> bool:
    """Words may follow the number, so it may end at any gap."""
    numbers = accumulate(re.split(GAP, text))
    return any(
        int("".join(str(int(each, 36)) for each in number[4:] + number[:4])) % 97 == 1
        for number in numbers
        if len(number) >= 15
    )


def _passes_luhn(text: str) -> bool:
    digits = reversed(re.sub(GAP, "", text))
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(digits))
    return sum(sum(divmod(each, 10)) for each in doubled) % 10 == 0


CARD_NUMBERS = Sign("holds card numbers", f"(9{GAP}?){{14}}", CARD, _passes_luhn, 1 / 10)
SIGNS = (
    Sign("holds e-mail addresses", r"\S@\S+\.XX", r"([^ @]@[^ @/,;]+\.[^\x00-@]{2})"),
    Sign("holds IBANs", f"(^|[^X9])XX99({GAP}?[X9]){{11}}", IBAN, _is_iban, 1 / 97),
    CARD_NUMBERS,
)
