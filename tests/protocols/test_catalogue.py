import pytest

from rca_agents.errors import InputError
from rca_agents.protocols.catalogue import load_protocol

VALID = "[controller]\noutput = 100\n[executor]\ncode = 50\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "mine.toml").write_text(VALID, encoding=encoding, newline=newline)

    protocol = load_protocol(str(tmp_path / "mine.toml"))

    assert (protocol.name, protocol.controller.output, protocol.executor.code) == ("mine", 100, 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID + "outptu = 1", "executor.outptu: unknown key; did you mean 'output'"),
        (VALID + "output = -1", "executor.output: .*greater than or equal to 0"),
        (VALID + "output = true", "executor.output: give a number of characters"),
        ("[controller]\noutput = 1", "executor: Field required"),
        ("[controller]\n[executor]", "the controller would learn no result"),
        ("[controller]\nsummary = 9\n[executor]", "cannot summarise"),
        ("[controller", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("format = 2\n" + VALID, "format"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)

    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load_protocol(str(tmp_path / "mine.toml"))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="enriched, openrca, prose, structured"):
        load_protocol("structred")
