import os

import pytest

from rca_agents.errors import InputError
from rca_agents.models.endpoint import provider_keys, resolve
from rca_agents.schema.settings import ModelSettings

LOCAL = "http://127.0.0.1:1/v1"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})


def endpoint(name="openai:m", base_url=None):
    return resolve(ModelSettings(name=name, base_url=base_url))


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
def test_a_missing_or_blank_key_names_its_variable(provider):
    variable = f"{provider.upper()}_API_KEY"
    os.environ[variable] = " "
    with pytest.raises(InputError, match=f"Set {variable}"):
        endpoint(f"{provider}:m")


@pytest.mark.parametrize("name", ["gpt-4o", "openai:", "ollama:qwen", ""])
def test_a_bad_name_says_how_to_write_one(name):
    with pytest.raises(InputError, match="PROVIDER:NAME"):
        endpoint(name, LOCAL)


def test_a_models_own_name_may_hold_colons():
    assert endpoint("openai:qwen3:8b", LOCAL).model == "qwen3:8b"


@pytest.mark.parametrize(
    "url",
    ["localhost:8080", "ftp://x", "http://", "http://x:port", "http://[", "http://u:hunter2@x/v1"],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="--base-url") as raised:
        endpoint(base_url=url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("base_url", "paired", "key"),
    [
        (None, "", "real"),
        ("https://api.openai.com/v1/", "", "real"),
        ("http://api.openai.com/v1", "", ""),
        ("https://api.openai.com.example/v1", "", ""),
        (LOCAL, "", ""),
        (None, LOCAL, "real"),
        (LOCAL, LOCAL + "/", "real"),
        ("http://127.0.0.1:2/v1", LOCAL, ""),
    ],
)
def test_a_providers_key_goes_only_where_it_was_meant_to(base_url, paired, key):
    os.environ.update(OPENAI_API_KEY="real\n", OPENAI_BASE_URL=paired)
    found = endpoint(base_url=base_url)
    assert found.key == key
    assert "real" not in repr(found)


def test_a_mangled_key_is_refused_and_not_repeated():
    os.environ["OPENAI_API_KEY"] = "“hunter2”"
    with pytest.raises(InputError, match="OPENAI_API_KEY") as raised:
        endpoint()
    assert "hunter2" not in str(raised.value)


def test_provider_keys_gives_names_and_no_values():
    os.environ["GEMINI_API_KEY"] = "real"
    assert provider_keys() == {"openai": None, "anthropic": None, "google": "GEMINI_API_KEY"}
