import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coward_proto.address import Address
from coward_proto.invite import MAX_BYTES, Invite, InviteError

INVITE = Invite(name="Hôpital Nord", address="127.0.0.1:8470", token="s3cr3t-t0ken")
TEXT = INVITE.encode().decode()
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=2))


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "  \r\n").encode(), f"\n\n{TEXT}\n".encode()],
)
def test_an_invite_survives_editors_and_shells(content):
    assert Invite.decode(content) == INVITE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:50], "cut short"),
        ("[]", "no coward_invite version"),
        (TEXT.replace(": 1,", ": 2,"), "format version 2"),
        (TEXT.replace(":8470", ""), "address"),
        (TEXT.replace("-t0ken", "\\r\\nx-other: t0ken"), "token is damaged"),
        (TEXT + " " * MAX_BYTES, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_invite_names_the_cause_and_never_the_token(content, cause):
    with pytest.raises(InviteError, match=cause) as raised:
        Invite.decode(content.encode())
    assert "s3cr3t" not in f"{raised.value} {INVITE!r}"


@given(
    st.binary()
    | st.builds(
        lambda key, value: json.dumps(json.loads(TEXT) | {key: value}).encode(),
        st.sampled_from(["coward_invite", *vars(INVITE)]),
        VALUES,
    )
)
def test_any_content_gives_a_usable_invite_or_a_clear_error(content):
    try:
        invite = Invite.decode(content)
    except InviteError as error:
        assert str(error)
    else:
        assert Address.parse(invite.address).port and invite.token.isascii()
