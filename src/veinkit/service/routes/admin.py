"""The routes that require the admin role."""

import bisect
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from veinkit.gallery.events import Event, format_csv_lines
from veinkit.gallery.gallery import DEFAULT_FINGER_NAME
from veinkit.gallery.name_validation import fold_case, validate_name
from veinkit.gallery.results import Lockout, LockoutScope, Subject
from veinkit.methods.inspection import draw_preview, encode_data_url
from veinkit.service.dependencies import InjectedContext

DEFAULT_PAGE_SIZE = 100

router = APIRouter(prefix="/v1", tags=["admin"])

NameField = Annotated[str, Form()]


class SubjectPage(BaseModel, title="Subjects"):
    """One page of subjects. `next` is the `after` parameter of the next page, or null on the last page."""

    subjects: list[Subject]
    total: int
    next: str | None


class EventPage(BaseModel, title="Events"):
    """The latest events, oldest first. `earlier` is the `before` parameter of the previous page, or null."""

    events: list[Event]
    earlier: int | None


class LockoutList(BaseModel, title="Lockouts"):
    """The subject names and doors whose attempts are rejected."""

    lockouts: list[Lockout]


class InspectionResponse(BaseModel, title="Seen"):
    """The quality assessment of a capture."""

    quality: float
    reasons: list[str]
    advice: str
    preview_url: str = Field(serialization_alias="picture", description="A preview, as a JPEG data URL.")


@router.post("/enroll", name="enroll", status_code=201)
async def enroll_finger(
    context: InjectedContext,
    subject: NameField,
    images: list[UploadFile],
    finger: NameField = DEFAULT_FINGER_NAME,
    replace: Annotated[bool, Form()] = False,
    create_only: Annotated[bool, Form()] = False,
) -> Subject:
    """Atomically enroll `images` as `finger` of `subject`. `replace` discards its existing captures.

    `create_only` rejects a `subject` that exists.
    """

    def run_enrollment() -> Subject:
        samples = [upload.file.read() for upload in images]
        context.gallery.subject_manager.enroll_finger(
            subject,
            samples,
            context.build_decision_context(),
            finger_name=finger,
            replace=replace,
            create_only=create_only,
        )
        return context.gallery.describe([subject])[0]

    return await context.run_computation(run_enrollment)


@router.post("/inspect", name="inspect")
async def inspect_image(context: InjectedContext, image: UploadFile) -> InspectionResponse:
    """Return the quality of `image`, and a preview of its segmentation. Nothing is stored."""

    def run_inspection() -> InspectionResponse:
        inspection = context.gallery.recognizer.inspect(image.file.read())
        return InspectionResponse(
            quality=inspection.quality.value,
            reasons=list(inspection.quality.reasons),
            advice=inspection.quality.advice,
            preview_url=encode_data_url(draw_preview(inspection)),
        )

    return await context.run_computation(run_inspection)


@router.get("/subjects", name="subjects")
def list_subjects(
    context: InjectedContext,
    search: str = "",
    after: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = DEFAULT_PAGE_SIZE,
) -> SubjectPage:
    """Return up to `limit` subjects whose names contain `search` and sort after `after`, in name order."""
    search_term = fold_case(search)
    matching_names = [name for name in context.gallery.subjects() if search_term in fold_case(name)]
    remaining_names = matching_names[bisect.bisect_right(matching_names, after) :]
    return SubjectPage(
        subjects=context.gallery.describe(remaining_names[:limit]),
        total=len(matching_names),
        next=remaining_names[limit - 1] if len(remaining_names) > limit else None,
    )


@router.delete("/subjects/{subject:path}", name="delete", status_code=204)
def delete_subject(context: InjectedContext, subject: str, finger: str | None = None) -> None:
    """Erase `subject`, or only its `finger`."""
    context.gallery.subject_manager.delete_subject(
        subject, context.build_decision_context(), finger_name=finger
    )


@router.post("/suspend", name="suspend")
def suspend_subject(
    context: InjectedContext, subject: NameField, suspended: Annotated[bool, Form()] = True
) -> Subject:
    """Set whether `subject` is `suspended`, and return the subject."""
    context.gallery.subject_manager.set_suspended(
        subject, context.build_decision_context(), suspended=suspended
    )
    return context.gallery.describe([subject])[0]


@router.post("/unlock", name="unlock", status_code=204)
def end_lockout(
    context: InjectedContext, subject: NameField, scope: Annotated[LockoutScope | None, Form()] = None
) -> None:
    """Reset the failure count of the subject or the door named `subject`. `scope` selects one of them."""
    context.gallery.rate_limiter.unlock(validate_name(subject), scope, context.api_key.name)


@router.get("/lockouts", name="lockouts")
def list_lockouts(context: InjectedContext) -> LockoutList:
    """Return the lockouts that are in effect."""
    return LockoutList(lockouts=context.gallery.list_lockouts())


@router.get("/events", name="events", response_model=EventPage)
def list_events(
    context: InjectedContext,
    subject: str | None = None,
    kind: str | None = None,
    outcome: Annotated[str | None, Query(pattern="^[a-z-]+$")] = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int | None, Query(ge=1, le=10_000)] = None,
    format: Literal["json", "csv"] = "json",
    all_columns: bool = False,
) -> EventPage | Response:
    """Return the events that pass the filters. Without `limit`, JSON has the latest 100, and CSV has all."""
    if limit is None and format == "json":
        limit = DEFAULT_PAGE_SIZE
    events = context.gallery.events(
        subject=subject, kind=kind, outcome=outcome, since=since, until=until, before=before, limit=limit
    )
    if format == "csv":
        headers = {"Content-Disposition": 'attachment; filename="events.csv"'}
        return Response(
            "".join(format_csv_lines(events, all_columns=all_columns)), headers=headers, media_type="text/csv"
        )
    return EventPage(events=events, earlier=events[0].id if len(events) == limit else None)
