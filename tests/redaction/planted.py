"""Model-written cases for each kind, with values drawn at run time so that none is anyone's."""

import base64
import ipaddress
import random
import string

import phonenumbers
from stdnum import iban, luhn
from stdnum.util import get_cc_module

ALNUM = string.ascii_letters + string.digits
UPPER = string.ascii_uppercase + string.digits
SENTENCES = (
    "Please use {} from now on.",
    "It was {}.",
    "{}",
    "First line\n{}\nlast line",
    'row = ["{}", None]',
    "<td>{}</td>",
    "Die Angabe ({}) stimmt nicht, bitte prüfen.",
    "Мои данные: {}, спасибо",
    "詳細は{}までお願いします。",
    "请使用{}，谢谢🙂",
    "ข้อมูลคือ{}ครับ",
    "정보는 {}입니다",
)
FULL_WIDTH = {point: point + 0xFEE0 for point in range(0x21, 0x7F)} | {0x20: 0x3000}
NO_BREAK = {0x20: 0xA0, 0x2D: 0x2011}
# The country, stdnum's module, a form, and the words before it if the form is not enough.
IDENTITIES = (
    ("us", "ssn", "###-##-####", ""),
    ("us", "ssn", "#########", "SSN: "),
    ("us", "itin", "9##-7#-####", ""),
    ("ca", "sin", "### ### ###", "SIN "),
    ("br", "cpf", "###.###.###-##", ""),
    ("br", "cpf", "###########", "CPF nº "),
    ("cl", "rut", "1#.###.###-#", ""),
    ("gb", "nhs", "### ### ####", "NHS number "),
    ("fr", "nir", "1 8# 0# 7# ### ### ##", ""),
    ("de", "idnr", "## 123 456 ###", "Steuer-ID: "),
    ("es", "dni", "########@", ""),
    ("es", "nie", "X#######@", ""),
    ("it", "codicefiscale", "@@@@@@##A1#H501@", ""),
    ("mx", "curp", "@@@@8#011#HDFRRN0#", ""),
    ("nl", "bsn", "#########", "BSN "),
    ("be", "nn", "8#.0#.1#-###.##", ""),
    ("ch", "ssn", "756.####.####.##", ""),
    ("pl", "pesel", "8#0#1######", "PESEL: "),
    ("se", "personnummer", "8#0#1#-####", "personnummer "),
    ("no", "fodselsnummer", "1#058# 1####", "fødselsnummer "),
    ("fi", "hetu", "1#0#8#-1##@", "hetu "),
    ("tr", "tckimlik", "###########", "T.C. Kimlik No: "),
    ("ru", "inn", "77##########", "ИНН "),
    ("za", "idnr", "8#0#1#####08#", "ID number "),
    ("in", "aadhaar", "#### #### ####", "Aadhaar: "),
    ("cn", "ric", "110105198#0#1#####", ""),
    ("jp", "in_", "#### #### ####", "マイナンバーは"),
    ("kr", "rrn", "8#0#1#-1######", ""),
    ("th", "pin", "1-####-#####-##-#", ""),
    ("au", "tfn", "### ### ###", "TFN "),
)
REGIONS = [
    "US",
    "CA",
    "GB",
    "DE",
    "FR",
    "ES",
    "IT",
    "NL",
    "PL",
    "RU",
    "TR",
    "BR",
    "MX",
    "IN",
    "CN",
    "JP",
    "KR",
    "TH",
    "ID",
    "VN",
    "AU",
    "SE",
    "NG",
    "ZA",
]


def filled(chance, form, accepts=bool):
    """Draws digits for # and capitals for @ until the value is accepted."""
    choices = {"#": string.digits, "@": string.ascii_uppercase}
    while True:
        value = "".join(chance.choice(choices.get(mark, mark)) for mark in form)
        if accepts(value):
            return value


def drawn(chance, size, alphabet=ALNUM):
    return "".join(chance.choices(alphabet, k=size))


def grouped(value, joint):
    return joint.join(value[at : at + 4] for at in range(0, len(value), 4))


def email(chance):
    name = chance.choice(("ana", "j.doe", "o'brien", "li_wei88", "tom+news", "josé", "иван", "A.B"))
    host = chance.choice(("example.com", "mail.example.co.uk", "bücher.example", "EXAMPLE.ORG"))
    return "", f"{name}@{host}", ""


def phone(chance, style, cues=("",)):
    region = chance.choice(REGIONS)
    number = phonenumbers.example_number_for_type(region, chance.choice((0, 1)))
    stem = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[:-3]
    valid = filled(
        chance, stem + "###", lambda n: phonenumbers.is_valid_number(phonenumbers.parse(n))
    )
    written = phonenumbers.format_number(
        phonenumbers.parse(valid), getattr(phonenumbers.PhoneNumberFormat, style)
    )
    return chance.choice(cues), written, ""


def card(chance):
    stem = chance.choice(("4", "51", "55", "2221", "6011", "62", "3530", "37"))
    digits = filled(chance, stem.ljust(15 if stem == "37" else 16, "#"), luhn.is_valid)
    joint = chance.choice(("", " ", "-"))
    amex = joint.join((digits[:4], digits[4:10], digits[10:]))
    return "", amex if stem == "37" else grouped(digits, joint), chance.choice(("", " 12/29"))


def account(chance):
    forms = {"DE": "#" * 18, "GB": "@@@@" + "#" * 14, "FR": "#" * 23, "NL": "@@@@" + "#" * 10}
    country, form = chance.choice([*forms.items(), ("NO", "#" * 11), ("IT", "@" + "#" * 22)])
    rest = filled(chance, form)
    value = country + iban.calc_check_digits(f"{country}00{rest}") + rest
    return "", grouped(value, chance.choice(("", " "))), chance.choice(("", " BIC follows"))


def identity(chance, row=None):
    country, module, form, cue = row or chance.choice(IDENTITIES)
    return cue, filled(chance, form, get_cc_module(country, module).is_valid), ""


def ipv4(chance):
    first = chance.choice([*range(1, 127), *range(128, 224)])
    value = ".".join(map(str, (first, *chance.choices(range(256), k=3))))
    return "", value, chance.choice(("", ":8080", "/24"))


def ipv6(chance):
    groups = [chance.choice((0, chance.getrandbits(16))) for _ in range(5)]
    address = ipaddress.ip_address("2001:db8:" + ":".join(f"{g:x}" for g in groups) + ":1f")
    before, after = chance.choice((("", ""), ("[", "]:443"), ("addr:", "")))
    return before, chance.choice((address.compressed, address.exploded)), after


def private_key(chance, joint="\n"):
    label = chance.choice(("RSA ", "EC ", "OPENSSH ", "")) + "PRIVATE KEY"
    body = base64.encodebytes(chance.randbytes(300)).decode().split()
    return joint.join((f"-----BEGIN {label}-----", *body, f"-----END {label}-----"))


def key(chance):
    sizes = {"ghp_": 36, "sk-": 48, "sk-proj-": 90, "sk_live_": 24, "hf_": 34, "AIza": 35}
    values = [prefix + drawn(chance, size) for prefix, size in sizes.items()]
    values += [
        "AKIA" + drawn(chance, 16, UPPER),
        "xoxb-" + filled(chance, "###########-###########-") + drawn(chance, 24),
        ".".join(("eyJ" + drawn(chance, 33), "eyJ" + drawn(chance, 70), drawn(chance, 43))),
        private_key(chance),
        private_key(chance, r"\n"),
    ]
    return "", chance.choice(values), ""


def password(chance):
    word = chance.choice(("Tr", "blue", "x")) + drawn(chance, 7) + chance.choice(("7", "4!", "_9z"))
    before, value, after = chance.choice(
        (
            ("postgres://app:", word, "@db.example.com/main"),
            ("redis://:", word, "@cache:6379"),
            ('password = "', word, '"'),
            ("{'db_passwd': '", word, "'}"),
            ("export DB_PASSWORD=", word, " "),
            ("password: ", word, "\n"),
            ("パスワード：", word, " "),
            ("/login?user=a&password=", word, "&next=home"),
            ('apiKey: "', drawn(chance, 32), '"'),
            ("aws_secret_access_key = ", drawn(chance, 40, ALNUM + "+/"), "\n"),
            ("Authorization: Bearer ", drawn(chance, 40), "\n"),
        )
    )
    return before, value, after


CUES = ("Tel. ", "Phone: ", "call me on ", "電話：", "тел. ")
# A name, the kind, and what makes (the text before, the value, the text after).
GROUPS = {
    "e-mail": ("email", email),
    "phone, international": ("phone", lambda c: phone(c, c.choice(("E164", "INTERNATIONAL")))),
    "phone, national after a cue": ("phone", lambda c: phone(c, "NATIONAL", CUES)),
    "phone, national alone": ("phone", lambda c: phone(c, "NATIONAL")),
    "card": ("card", card),
    "IBAN": ("iban", account),
    "national id": ("national_id", identity),
    "IPv4": ("ip", ipv4),
    "IPv6": ("ip", ipv6),
    "key": ("secret", key),
    "password": ("secret", password),
}


def cases(group, count, seed=0):
    """Texts, each with the one finding that it should give."""
    chance = random.Random(f"{group} {seed}")
    kind, make = GROUPS[group]
    for _ in range(count):
        before, value, after = make(chance)
        if kind != "secret":
            value = value.translate(chance.choice(({}, {}, FULL_WIDTH, NO_BREAK)))
        opening, closing = chance.choice(SENTENCES).split("{}")
        start = len(opening + before)
        yield opening + before + value + after + closing, (start, start + len(value), kind)
