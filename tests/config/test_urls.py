import pytest

from frauddesk.config.serving import serving_settings
from frauddesk.errors import InputError


@pytest.mark.parametrize("setting", ["node", "webhook"])
def test_a_refused_address_is_not_quoted(setting):
    with pytest.raises(InputError, match="such as http") as refusal:
        serving_settings(**{setting: "https://shop:secret/hook"})
    assert "secret" not in str(refusal.value)
