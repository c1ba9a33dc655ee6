import random

import pytest
from redaction import planted

from tokenloom.pipeline.redaction import KINDS, Redactor

ALL = Redactor("all")
# These two leave some out on purpose, so as not to take versions and order numbers.
PARTLY_FOUND = {"phone, national alone": 0.35, "IPv4": 0.97}


def redacted(text, redactor=ALL):
    return redactor.redact_many([text])[0][0]


@pytest.mark.parametrize("group", planted.GROUPS)
def test_planted_values_are_found_exactly(group):
    found = [(ALL.find(text), wanted) for text, wanted in planted.cases(group, 200, seed=1)]
    assert [findings for findings, wanted in found if findings not in ([], [wanted])] == []
    assert sum(bool(findings) for findings, _ in found) >= 200 * PARTLY_FOUND.get(group, 1)


@pytest.mark.parametrize("row", planted.IDENTITIES, ids=lambda row: f"{row[0]}.{row[1]}")
def test_each_national_id(row):
    cue, value, _ = planted.identity(random.Random(2), row)
    assert redacted(f"番号{cue}{value}です") == f"番号{cue}<NATIONAL_ID>です"
    if cue:
        assert "<NATIONAL_ID>" not in redacted(f"order {value}")


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_kinds_asked_for_are_found(kind):
    text = "\n\n".join(text for group in planted.GROUPS for text, _ in planted.cases(group, 3))
    assert {found for _, _, found in Redactor([kind]).find(text)} == {kind}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("連絡先はtaro@example.jpです", "連絡先は<EMAIL>です"),
        ("ユーザーtaro@example.jp", "ユーザー<EMAIL>"),
        ("サーバー192.0.2.44に接続", "サーバー<IP>に接続"),
        ("０３ー１２３４ー５６７８まで", "<PHONE>まで"),
        ("<a@example.com>,'b@example.org'...c@example.net.", "<<EMAIL>>,'<EMAIL>'...<EMAIL>."),
        (r'"To:\nann@example.com"', r'"To:\n<EMAIL>"'),
        ("ann@example.com(Ann)", "<EMAIL>(Ann)"),
        ("http://example.com:80?to=ann@example.com", "http://example.com:80?to=<EMAIL>"),
        ("ftp://ann:" + "p@ss" + "@example.com/", "ftp://ann:<SECRET>@example.com/"),
        ("(+44 20 7946 0958) 24 hours", "(<PHONE>) 24 hours"),
        ("+1 202 555 0143 2024", "<PHONE> 2024"),
        ("(202) 555-0143 / 202.555.0144 x12", "<PHONE> / <PHONE> x12"),
        ("Fax: +44 (181) 496 0000.", "Fax: <PHONE>."),
        ("هاتف ٠٢٠ ٧٩٤٦ ٠٩٥٨", "هاتف <PHONE>"),
        ("4111 1111 1111 1111 123", "<CARD> 123"),
        ("Visa 4222222222222", "Visa <CARD>"),
        ("be68 5390 0754 7034 from here", "<IBAN> from here"),
        ("192.0.2.1-192.0.2.99", "<IP>-<IP>"),
        ("::ffff:192.0.2.1 and fe80::1%en0.", "<IP> and <IP>%en0."),
        ("ping 8.8.8.8", "ping <IP>"),
        ("\ud800 a@example.com\r\n\0", "\ud800 <EMAIL>\r\n\0"),
    ],
)
def test_the_rest_of_the_text_stays(text, expected):
    assert redacted(text) == expected


@pytest.mark.parametrize("gap", ["", " ", ": ", '="', ".\n   (", "\u2028"])
def test_the_word_before_it_tells_a_version_from_an_address(gap):
    numberings = "Version subversione versión ver V release rebuild section sec chapter clause"
    numberings += " table figure OID § RFC791 版本 バージョン 버전 версия"
    for word in [*numberings.split(), "rfc 791"]:
        assert redacted(text := f"{word}{gap}11.0.150.2") == text
    for word in ("server", "dev", "ipsec", "12:00:01", "服务器") if gap else ():
        assert redacted(f"{word}{gap}11.0.150.2") == f"{word}{gap}<IP>"


def test_a_private_key_without_its_end_and_a_long_token():
    chance = random.Random(3)
    cut = planted.private_key(chance).rpartition("\n")[0]
    assert redacted(cut + "\n\nThat is all.") == "<SECRET>\n\nThat is all."
    assert redacted(f"session_token={planted.drawn(chance, 1200)}== ok") == (
        "session_token=<SECRET> ok"
    )


@pytest.mark.parametrize(
    "text",
    [
        "version 11.0.150.2, numpy==1.26.100.1, pip gave 3.1.1.3, 1.3.6.1.4.1.311",
        "// 20.9.3.6 Durations\n38.3.1.2. Functions",
        "127.0.0.1 0.0.0.0 255.255.255.0 ::1 300.1.2.3",
        "2024-01-15 10:30:00 +0100, 15.01.2024, phone bought 2024-01-15, 1700000000000",
        "a[::2], b[2000::100], c[1:2:3], std::vector, face::add, 00:1a:2b:3c:4d:5e",
        "@app.route('/')\n@pytest.mark.slow\nx@w.dot(y), a @ b.T, icon@2x.png, lib@1.2.3",
        "git@example.com:team/project.git",
        "0579 1503 3588 4103 8915\n606 001 202 555 0143 391\nbackup 19840415-1055",
        "de41d8cd98f00b204e9800998ecf8427 550e8400-e29b-41d4-a716-446655440000",
        "1999 4111 1111 1111 1111 2000, 0.4111111111111111, 4111 1111 1111 1112",
        "x**2 + 56619785376*y + 4111111111111111*z, n+12025550143",
        "DE89 3704 0044 0532 0130 01, 000-12-3456, ISBN 978-0-306-40615-7",
        'password = get_password(), password: str, password = "${DB}", password == other1',
        'token = self.next_token, eos_token = "<|endoftext|>", password = "Enter it here"',
        "postgres://user:password@example.com/db, sk-learn, ghp_" + "x" * 36,
        'key.startswith("-----BEGIN PRIVATE KEY-----") or "-----END PRIVATE KEY-----"',
    ],
)
def test_look_alikes_stay(text):
    assert redacted(text) == text
