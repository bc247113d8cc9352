"""The routes that a terminal may call."""

import time
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, File, Form, HTTPException, UploadFile
from pydantic import BaseModel, Field

from veinkit.core.decision import DEFAULT_FMR
from veinkit.gallery.decision_policy import AccessDecision, DecisionReason
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import Candidate
from veinkit.service.dependencies import InjectedContext, RequestContext

# Longer than any comparison, so that the response time does not reveal whether a name is enrolled.
MIN_REJECTION_SECONDS = 0.06
_LOCKOUT_SCOPES = {
    DecisionReason.SUBJECT_LOCKED_OUT: "for this name",
    DecisionReason.DOOR_LOCKED_OUT: "at this terminal",
}

router = APIRouter(prefix="/v1", tags=["terminal or admin"])

ImagesField = Annotated[
    list[UploadFile], File(description="One finger. Repeat the field for a second finger of the subject.")
]
FmrField = Annotated[float | None, Form(gt=0, lt=1, description="The target false-match rate. Admins only.")]
SensorDirtyField = Annotated[bool, Field(description="Present only while the sensor's glass needs cleaning.")]


class VerificationResponse(BaseModel, title="Verified"):
    """Only an admin receives `score` and `threshold`."""

    match: bool
    score: float | None = None
    threshold: float | None = None
    sensor_dirty: SensorDirtyField = False


class IdentificationResponse(BaseModel, title="Identified"):
    """Only an admin receives `threshold` and `candidates`."""

    subject: str | None
    threshold: float | None = None
    candidates: list[Candidate] | None = None
    sensor_dirty: SensorDirtyField = False


@router.post("/verify", name="verify", response_model=VerificationResponse, response_model_exclude_unset=True)
async def verify_subject(
    context: InjectedContext, subject: Annotated[str, Form()], image: ImagesField, fmr: FmrField = None
) -> dict[str, Any]:
    """Decide whether `image` shows a finger of `subject`. For a terminal, an unknown name is a non-match."""
    decision = await _request_decision(context, image, validate_name(subject), fmr)
    if context.is_admin:
        verification = decision.to_verification()
        fields = {
            "match": verification.match,
            "score": verification.score,
            "threshold": verification.threshold,
        }
        return fields | _build_sensor_fields(decision)
    if not decision.granted:
        await anyio.sleep(max(0, decision.search_start_time + MIN_REJECTION_SECONDS - time.monotonic()))
    return {"match": decision.granted} | _build_sensor_fields(decision)


@router.post(
    "/identify", name="identify", response_model=IdentificationResponse, response_model_exclude_unset=True
)
async def identify_subject(
    context: InjectedContext, image: ImagesField, fmr: FmrField = None
) -> dict[str, Any]:
    """Return the subject whose finger `image` shows, or null."""
    decision = await _request_decision(context, image, None, fmr)
    identification = decision.to_identification()
    if context.is_admin:
        return identification.to_dict() | _build_sensor_fields(decision)
    return {"subject": identification.subject} | _build_sensor_fields(decision)


def _build_sensor_fields(decision: AccessDecision) -> dict[str, Any]:
    return {"sensor_dirty": True} if decision.is_sensor_dirty else {}


async def _request_decision(
    context: RequestContext, uploads: list[UploadFile], claimed_name: str | None, fmr: float | None
) -> AccessDecision:
    """Run the decision policy. Raise 403 for a terminal that sets `fmr`, and 429 for a lockout."""
    if fmr is not None and not context.is_admin:
        raise HTTPException(403, "a terminal cannot set fmr.")

    def run_policy() -> AccessDecision:
        images = [upload.file.read() for upload in uploads]
        return context.gallery.policy.decide_access(
            images, context.build_decision_context(), claimed_name=claimed_name, fmr=fmr or DEFAULT_FMR
        )

    decision = await context.run_computation(run_policy)
    if decision.reason in _LOCKOUT_SCOPES:
        raise HTTPException(
            429,
            f"too many failed attempts {_LOCKOUT_SCOPES[decision.reason]}. "
            f"Try again in {decision.retry_after_seconds} seconds.",
            {"Retry-After": str(decision.retry_after_seconds)},
        )
    return decision
