import re
from base64 import urlsafe_b64encode
from hashlib import sha256

import polars as pl
import pytest
from data_samples import load, payments
from serving_kit import card_number

from frauddesk.config import load_settings
from frauddesk.data.files.secrets import secret_in
from frauddesk.errors import InputError
from frauddesk.roles import propose

CODES = [f"{n * 37 % 1000:03}" for n in range(200)]
PINS = [f"{n * 617 % 10_000:04}" for n in range(200)]
JWTS = [f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIx{n}In0.c2lnbmF0dXJl" for n in range(30)]
OPAQUE = [urlsafe_b64encode(sha256(pin.encode()).digest())[:40].decode() for pin in PINS]
WORDS = ["opensesame", "blue horse", "tiger77"]
SECRET = {
    "enteredCVV": [int(code) for code in CODES],
    "card.cvc2": ["737", "662"],
    "Kartenprüfnummer": CODES,
    "Código de seguridad": CODES,
    "cvv_check": CODES,
    "field_9": CODES,
    "PIN": PINS,
    "pin_entered": PINS,
    "user_pwd": WORDS,
    "Senha": WORDS,
    "loginpassword": WORDS,
    "password_hash": ["5f4dcc3b5aa765d61d8327deb882cf99"],
    "field_3": ["hunter2", "letmein", "qwerty123", "sunshine"],
    "field_4": ["Tr0ub4dor&3", "Summer2024!", "j@ne1987", "bluesky", "M4x#power"],
    "field_5": ["$2b$12$" + "a1" * 26],
    "accessToken": ["9f8e7d6c5b4a", "0a1b2c3d4e5f"],
    "token": JWTS,
    "header": ["Bearer 0123456789abcdef0123"],
    "Authorization": ["Basic YW5hOm9wZW5zZXNhbWU="],
    "return_url": ["https://shop.example/back?token=Zk3q9Lw0Pa7Xy2Bn5Tc8"],
    "stripe_data": [";4111111111111111=27121011234567890?"],
    "swipe": ["%B************1111^DOE/JO^27121011234567890?"],
    "c7": PINS,
    "Unnamed: 12": OPAQUE,
    "extra": [f"cvv={code}" for code in CODES],
}
HARMLESS = {
    "cvv": ["M", "N", "P"],
    "cvc": ["pass", "fail", "unavailable"],
    "cvc_check": ["pass", "fail"],
    "cvv_response_code": ["100", "201", "305"],
    "cvv_match": [0, 1],
    "pin": [True, False],
    "pin_attempts": [0, 1, 2, 3],
    "pincode": ["560001", "110011", "400050"],
    "password_age_days": list(range(900, 1100)),
    "password_changed_at": ["2024-01-02 10:00:00"],
    "password_strength": ["poor", "fair", "great"],
    "auth_method": ["password", "passkey", "password+otp"],
    "auth_code": PINS,
    "token": ["tok_1NirD82eZvKYlo2C", "tok_1NirD82eZvKYlo3D"],
    "payment_token": JWTS,
    "stored_credential": ["initial", "subsequent"],
    "store": CODES,
    "bureau": list(range(300, 850)),
    "last4": PINS,
    "device": OPAQUE,
    "c1": [sha256(pin.encode()).hexdigest() for pin in PINS],
    "c2": [f"0x{text}" for text in OPAQUE],
    "c3": [f"{hour:02}{minute:02}" for hour in range(24) for minute in range(0, 60, 5)],
    "plan": ["Basic Subscription", "Basic Membership2024"],
    "shop": ["SQ *CAFE1", "AMZN*2K3", "PAYPAL*X9", "UBER*1", "A&W1"],
}


@pytest.mark.parametrize("name", SECRET)
def test_a_secret_is_known_by_its_name_or_its_values(name):
    assert secret_in(name, pl.Series(SECRET[name]))


@pytest.mark.parametrize("name", HARMLESS)
def test_results_payment_tokens_and_facts_about_secrets_are_none(name):
    assert secret_in(name, pl.Series(HARMLESS[name])) is None


def test_secrets_are_never_read():
    dataset = load(payments(Senha=WORDS, PIN=PINS, cvc_check=["pass", "fail"]))
    assert dataset.transactions.columns.columns == ["card", "cvc_check"]
    assert "holds passwords" in dataset.excluded["Senha"]


def test_three_digits_that_go_with_the_card_are_its_code_until_the_user_keeps_them():
    numbers = [100 + n * 13 for n in range(69)]
    file = payments(card=[card_number(n) for n in range(69)], x=numbers, y=[*numbers, 500])
    assert [*load(file).excluded] == ["x"]
    assert "x" in load(file, keep="x").schema.columns


def test_a_neighbour_gives_away_a_code_under_a_meaningless_header():
    codes, expiry = [101 + n * 71 for n in range(12)], ["12/26", "01/27"]
    assert [*load(payments(f1=expiry, f2=codes, f3=codes)).excluded] == ["f2"]
    assert not load(payments(f1=expiry, store=codes)).excluded
    assert not load(payments(f1=expiry, f2=[5411, 5812, 4829, 7995, *range(3001, 3009)])).excluded
    named = payments(custom_name=["cvv", "colour"], custom_value=["737", "red", "662", "blue"])
    assert [*load(named).excluded] == ["custom_value"]
    results = payments(custom_name=["cvv", "colour"], custom_value=["M", "red", "N", "blue"])
    assert not load(results).excluded


@pytest.mark.parametrize("setting", ["keep", "store", "entity"])
def test_no_setting_brings_a_secret_back(setting):
    with pytest.raises(InputError, match=f"holds passwords.*--{setting}"):
        load(payments(Senha=WORDS), **{setting: "Senha"})


def test_ids_with_a_card_inside_are_known_to_need_masking():
    assert load(payments(id=[f"v2.{card_number(n)}" for n in range(200)])).schema.id_holds_cards
    assert not load(payments(id=[f"v2.{4 * 10**15 + n}" for n in range(200)])).schema.id_holds_cards


@pytest.mark.parametrize("wrong", [{"amount": "Senha"}, {"time": "Senha"}, {"label": "Senha"}])
def test_no_message_quotes_a_secret(wrong):
    with pytest.raises(InputError, match="Senha") as error:
        load(payments(Senha=WORDS), **wrong)
    assert not any(word in str(error.value) for word in WORDS)


def test_a_secret_gets_no_role_however_it_recurs():
    file = payments(user_password=[f"word{n}!" for n in range(40)], access_token=JWTS)
    proposal = propose(file, [], load_settings())
    assert not re.search("password|token", str(proposal))
