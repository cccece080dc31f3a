import pytest

from placesbuild.errors import UsageError
from placesbuild.sources.licenses import FAMILIES, allows, deed_url, family_of, parse_licenses, spell


@pytest.mark.parametrize(
    ("given", "spelled", "family"),
    [
        ("CC BY-SA 4.0", "CC-BY-SA-4.0", "by-sa"),
        ("cc-by-sa-3.0-de", "CC-BY-SA-3.0-DE", "by-sa"),
        ("by-nc 2.0", "CC-BY-NC-2.0", "by-nc"),
        ("https://creativecommons.org/licenses/by-nc-nd/2.0/deed.en", "CC-BY-NC-ND-2.0", "by-nc-nd"),
        ("Attribution-NonCommercial-ShareAlike License", "CC-BY-NC-SA", "by-nc-sa"),
        ("Creative Commons Attribution-NoDerivatives 4.0 International", "CC-BY-ND-4.0", "by-nd"),
        ("cc0", "CC0-1.0", "cc0"),
        ("http://creativecommons.org/publicdomain/zero/1.0/", "CC0-1.0", "cc0"),
        ("pdm 1.0", "CC-PDM-1.0", "pd"),
        ("Public domain", "public-domain", "pd"),
    ],
)
def test_each_licence_has_one_spelling(given, spelled, family):
    assert (spell(given), spell(spelled), family_of(given)) == (spelled, spelled, family)
    assert [choice for choice in FAMILIES if allows([choice], given)] == [family]
    assert spell(deed_url(given) or given) == spelled


@pytest.mark.parametrize(
    "license", ["", "GFDL", "all-rights-reserved", "CC BY 2.0 NC", "by permission", "not public domain", "CC BY, no AI"]
)
def test_a_licence_that_is_not_wholly_understood_passes_no_filter(license):
    assert spell(license) == license
    assert not allows(FAMILIES, license)
    assert allows((), license)


def test_uses_narrow_and_families_add():
    assert parse_licenses("BY, cc0,by") == ("cc0", "by")
    assert parse_licenses("commercial") == ("cc0", "pd", "by", "by-sa", "by-nd")
    assert parse_licenses("commercial,modification") == parse_licenses("free") == ("cc0", "pd", "by", "by-sa")
    assert parse_licenses("free,CC BY-NC") == ("cc0", "pd", "by", "by-sa", "by-nc")
    assert parse_licenses("any") == parse_licenses("") == ()


@pytest.mark.parametrize(("text", "message"), [("by,comercial", "'comercial' is not"), ("CC-BY-4.0", "write 'by'")])
def test_a_filter_that_cannot_be_kept_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_licenses(text)
