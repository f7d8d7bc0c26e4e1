"""The guard by itself. Nothing here opens a connection."""

import asyncio
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.context.web.fetcher import AddressGuard, PageDropped, is_public

INTERNAL = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.10.10 100.64.0.1 192.0.0.100 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fc00::1 fd00::5 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
    64:ff9b:1::1 2002:a00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2 2130706433 127.1 0177.0.0.1
""".split()  # noqa: SIM905


def answering(*addresses):
    async def lookup(_host):
        return list(addresses)

    return lookup


@pytest.mark.parametrize("address", INTERNAL)
def test_an_internal_address_is_refused_as_a_host_and_as_an_answer(address):
    with pytest.raises(PageDropped):
        AddressGuard().check(f"http://[{address}]/" if ":" in address else f"http://{address}/")
    with pytest.raises(PageDropped, match="private_address"):
        asyncio.run(AddressGuard(lookup=answering("93.184.216.34", address)).resolve("news.test", 80))


def test_the_addresses_that_were_checked_are_the_ones_handed_on():
    public = ["93.184.216.34", "2606:2800:220:1::1"]
    assert [one["host"] for one in asyncio.run(AddressGuard(lookup=answering(*public)).resolve("a.test", 80))] == public


@given(st.integers(0, 2**32 - 1))
def test_wrapping_an_address_in_ipv6_changes_nothing(number):
    forms = [0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80]
    assert {is_public(str(IPv6Address(form))) for form in forms} == {is_public(str(IPv4Address(number)))}


@pytest.mark.parametrize(
    "url", ["file:///etc/hosts", "ftp://a.test/", "http://me:secret@a.test/", "http://", "http://a.test:x/", "a.test"]
)
def test_only_plain_web_addresses_pass(url):
    with pytest.raises(PageDropped, match="bad_address"):
        AddressGuard().check(url)


@given(st.text())
def test_any_text_is_an_address_or_is_dropped(text):
    try:
        assert AddressGuard().check(f"http://{text}").scheme == "http"
    except PageDropped as dropped:
        assert dropped.reason in ("bad_address", "private_address")


def test_an_allowed_host_may_be_limited_to_one_port():
    guard = AddressGuard(["127.0.0.1:8001", "[::1]"])
    assert guard.check("http://127.0.0.1:8001/").port == 8001
    assert guard.check("http://[::1]:9/").port == 9
    with pytest.raises(PageDropped, match="private_address"):
        guard.check("http://127.0.0.1:8002/")
