import pytest

from holdfast_common.protection.presets import unprotected_rules


@pytest.mark.parametrize(("plural", "home"), [("issuers", "own"), ("clusterissuers", "theirs")])
def test_an_issuer_uses_the_account_that_it_logs_in_with(plural, home):
    issuer = {"spec": {"vault": {"auth": {"kubernetes": {"serviceAccountRef": {"name": "a"}}}}}}
    assert [
        tuple(key)
        for (rule,), _ in unprotected_rules("theirs")
        for referrer in rule.referrers
        if (rule.protected, referrer.resource) == ("serviceaccounts", f"{plural}.cert-manager.io")
        for reference in referrer.references
        for key in reference.targets(issuer, "own")
    ] == [(home, "a")]
