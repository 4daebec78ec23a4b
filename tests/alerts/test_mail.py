import pytest
from msgspec.structs import replace

from airflow_provider_mesh.core.common.connections import AirflowConnection
from tests.alerts.support import AUDIT, QUERY, event, router, smtp
from tests.servers import Mailbox

LOGIN = {"user": "mesh", "password": "hunter22"}


@pytest.mark.parametrize(
    "offers, settings, error",
    [
        pytest.param("none", {}, None, id="plain relay"),
        pytest.param("starttls", {}, None, id="relay that offers STARTTLS, no login"),
        pytest.param("starttls", LOGIN, None, id="STARTTLS with a login"),
        pytest.param("implicit", LOGIN | {"tls": "implicit"}, None, id="implicit with a login"),
        pytest.param("none", LOGIN | {"tls": "none", "allow_plaintext_password": True}, None, id="clear on request"),
        pytest.param("none", LOGIN, "STARTTLS", id="never a password in the clear"),
        pytest.param("none", {"tls": "starttls"}, "STARTTLS", id="no downgrade"),
        pytest.param("starttls", LOGIN | {"ca_file": ""}, "not trusted", id="unknown authority"),
        pytest.param("implicit", {"tls": "implicit", "ca_file": ""}, "not trusted", id="unknown authority, implicit"),
        pytest.param("none", {"ca_file": "absent.pem"}, "cannot read ca_file", id="no such file"),
    ],
)
def test_transport(tmp_path, offers, settings, error):
    with Mailbox(offers, ("mesh", "hunter22") if "user" in settings else None) as box:
        [delivery] = router(tmp_path, smtp(box, **settings)).test("run_failure", "shop")
    assert error in delivery.error if error else delivery.error is None
    assert len(box.messages) == (0 if error else 1)
    assert box.logins == (["mesh"] if "user" in settings and not error else [])


def test_a_connection_gives_the_server_and_a_wrong_password_is_reported(tmp_path):
    with Mailbox("implicit", ("mesh", "hunter22")) as box:
        extra = {"from_email": "airflow@example.com", "disable_tls": "true"}
        good = AirflowConnection(host="127.0.0.1", port=box.port, login="mesh", password="hunter22", extra=extra)
        known = {"good": good, "bad": replace(good, password="outdated")}
        targets = [
            {"type": "smtp", "conn_id": name, "recipients": "a@example.com", "ca_file": box.ca_file} for name in known
        ]
        first, second = router(tmp_path, *targets, connections=known.__getitem__).test("run_end", "shop")
    assert (first.error, [mail["From"] for mail in box.messages]) == (None, ["airflow@example.com"])
    assert "535" in second.error


@pytest.mark.parametrize("part", ["plain", "html"])
def test_a_mail_says_what_broke(tmp_path, mailbox, part):
    router(tmp_path, smtp(mailbox)).send(event("run_failure", QUERY, AUDIT))
    [mail] = mailbox.messages
    assert mail["Subject"] == "[shop prod] Run failed: shop.orders, shop.payments"
    body = mail.get_body((part,)).get_content()
    expected = ["Binder Error", "BinderException", QUERY.interval, "shop.revenue", QUERY.next_step, QUERY.log_url]
    assert [words for words in [*expected, "not_null", "Failing rows", AUDIT.sql] if words not in body] == []
    assert "4111" not in body


@pytest.mark.parametrize(
    "name", ["订单 é", "x\r\nBcc: other@example.com", "=?utf-8?q?x=0D=0ABcc:_other@example.com?=", "<b>{{ 7*7 }}</b>"]
)
def test_text_stays_text(tmp_path, mailbox, name):
    router(tmp_path, smtp(mailbox)).send(event("run_failure", replace(QUERY, subject=name, cause=name + "\udc80\x00")))
    [mail] = mailbox.messages
    assert (mail["Bcc"], mailbox.recipients) == (None, [["oncall@example.com"]])
    assert "".join(mail["Subject"].split()).endswith("".join(name.split()))
    assert "<b>" not in mail.get_body(("html",)).get_content()


def test_one_bad_address_does_not_repeat_the_mail_to_the_others(tmp_path, mailbox, caplog):
    mailbox.unknown_addresses = {"gone@example.com"}
    alerts = router(tmp_path, smtp(mailbox, recipients="gone@example.com, here@example.com", subject="告警"))
    alerts.send(event("run_failure", QUERY))
    alerts.send(event("run_start", hour=1))
    assert (mailbox.recipients, mailbox.messages[0]["Subject"]) == ([["here@example.com"]], "告警")
    assert "refused gone@example.com (550" in caplog.text


@pytest.mark.parametrize("deferrals", [1, 3, 5], ids=["in the same call", "in the next call", "in the one after"])
def test_a_recipient_that_got_451_is_tried_again_and_no_other(tmp_path, mailbox, deferrals):
    mailbox.deferrals["busy@example.com"], mailbox.unknown_addresses = deferrals, {"gone@example.com"}
    recipients = ["Busy <busy@example.com>", "gone@example.com", "here@example.com"]
    alerts = router(tmp_path, smtp(mailbox, recipients=recipients))
    for hour in range(6):
        alerts.send(event("run_failure", QUERY, hour=hour))
    assert mailbox.recipients == [["here@example.com"], ["busy@example.com"]]


def test_a_451_beside_a_550_is_tried_again(tmp_path, mailbox):
    mailbox.deferrals["busy@example.com"], mailbox.unknown_addresses = 1, {"gone@example.com"}
    router(tmp_path, smtp(mailbox, recipients="busy@example.com, gone@example.com")).send(event("run_failure", QUERY))
    assert mailbox.recipients == [["busy@example.com"]]


def test_a_full_mailbox_does_not_hold_up_later_mail_to_the_others(tmp_path, mailbox):
    mailbox.deferrals["full@example.com"] = 1000
    alerts = router(tmp_path, smtp(mailbox, recipients="full@example.com, here@example.com"))
    alerts.send(event("run_failure", QUERY))
    alerts.send(event("audit_failure", AUDIT, hour=1))
    mailbox.deferrals.clear()
    alerts.send(event("run_start", hour=2))
    assert mailbox.recipients == [["here@example.com"]] * 2 + [["full@example.com"]] * 2
    assert [mail["X-Mesh-Event"] for mail in mailbox.messages] == ["run_failure", "audit_failure"] * 2


@pytest.mark.parametrize(
    "without, password, error",
    [
        pytest.param(["LOGIN"], "pässwört密", None, id="PLAIN"),
        pytest.param(["PLAIN"], "pässwört密", None, id="LOGIN"),
        pytest.param([], "fälsch", "answered 535", id="wrong"),
        pytest.param(["PLAIN", "LOGIN"], "pässwört密", "needs a server that offers AUTH PLAIN or LOGIN", id="neither"),
    ],
)
def test_a_password_that_is_not_ascii(tmp_path, without, password, error):
    with Mailbox("starttls", ("jürgen", "pässwört密")) as box:
        box.without_mechanisms = without
        [delivery] = router(tmp_path, smtp(box, user="jürgen", password=password)).test("run_failure", "shop")
    assert error in delivery.error if error else delivery.error is None
    assert len(box.messages) == (0 if error else 1)
