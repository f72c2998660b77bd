from tests.support.scripted import conclude, roles


def test_every_signal_must_be_examined_and_a_second_one_cited(demo, tmp_path):
    one_signal = conclude(demo.cause.component, demo.true_claims()[:1])
    played = demo.play(
        tmp_path, roles([one_signal, demo.examine(), one_signal, demo.right_answer()])
    )

    unexamined, lone = played.challenges("coverage")
    assert "were not examined" in unexamined
    assert "alone. Add a claim from its" in lone
    assert (
        f"# Examined so far\n- {demo.cause.component}: logs, metrics, spans" in played.controller[2]
    )
    assert not any(note.startswith("Unresolved") for note in played.answer.notes)


def test_health_cannot_be_declared_over_an_unexamined_suspect(demo, tmp_path):
    healthy = {"reasoning": "", "conclusion": {"verdict": "no_fault"}}
    played = demo.play(tmp_path, roles([healthy]))

    assert played.challenges("coverage")[0].startswith(demo.cause.component)
    assert any(note.startswith("The survey disagrees") for note in played.answer.notes)
