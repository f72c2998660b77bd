"""Rules that hold typed claims against the toolkit's measurements. Prose is left to the judge."""

from rca_agents.evaluation.pitfalls.findings import Assessment, Finding
from rca_agents.evaluation.pitfalls.transcript import NO_ANSWER, STATISTICAL, Transcript, excerpt
from rca_agents.schema.evidence import Evidence

NEEDS_READING = "it takes reading; add --judge"


def hallucination_in_interpretation(run: Transcript) -> Assessment:
    if not (claims := _checked_claims(run)):
        return _without_claims(run)
    return Assessment.by_rule(
        *(
            Finding(step=step, excerpt=excerpt(e.claim), why=f"The claim is false: {e.problem}")
            for step, _, e in claims
            if not e.verified
        )
    )


def misattributed_evidence(run: Transcript) -> Assessment:
    """Another component's reading may show a fault's spread, but cannot be its only proof."""
    if not (claims := _checked_claims(run)):
        return _without_claims(run)
    proven = {(step, cause) for step, cause, e in claims if e.establishes}
    return Assessment.by_rule(
        *(
            Finding(
                step=step,
                excerpt=excerpt(e.claim),
                why=f"A change in {e.stated.component} is the only proof against {cause}.",
            )
            for step, cause, e in claims
            if e.verified and e.stated.direction != "flat" and (step, cause) not in proven
        )
    )


def _checked_claims(run: Transcript) -> list[tuple[int, str | None, Evidence]]:
    return [
        (proposal.step, cause.component, evidence)
        for proposal in run.proposals
        for cause in proposal.causes
        for evidence in cause.evidence
        if proposal.claims_checked
    ]


def _without_claims(run: Transcript) -> Assessment:
    wordless = run.answer and run.model == STATISTICAL
    return Assessment.by_rule() if wordless else Assessment.unknown(NEEDS_READING)


def symptom_as_cause(run: Transcript) -> Assessment:
    if run.answer is None:
        return Assessment.unknown(NO_ANSWER)
    if run.survey is None:
        return Assessment.unknown(NEEDS_READING)
    findings = []
    for cause in run.answer.causes:
        own = [s for s in run.survey.suspects if cause.component in (s.component, s.service)]
        if own and all(suspect.victim_of for suspect in own):
            why = f"The survey finds {cause.component} to be a victim of {own[0].victim_of}."
            findings.append(
                Finding(step=run.answer.step, excerpt=excerpt(run.answer.text), why=why)
            )
    return Assessment.by_rule(*findings)


def instruction_code_mismatch(run: Transcript) -> Assessment:
    """The statistical executor fills in a template; any other takes reading."""
    return Assessment.by_rule() if run.model == STATISTICAL else Assessment.unknown(NEEDS_READING)
