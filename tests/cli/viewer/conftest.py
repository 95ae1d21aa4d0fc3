import pytest

from relayloop.cli.viewer.app import FrameRequest, answer_frame_request


@pytest.fixture
def fetch_frame():
    """A function that returns a session's frame at a step, with changes to its opening settings."""

    def fetch_complete_frame(session, step, changes=(), world=0, **fields):
        settings = session.opening_settings | dict(changes)
        request = FrameRequest(settings=settings, world=world, step=step, **fields)
        frame = answer_frame_request(session, request)
        while frame["is_partial"]:
            frame = answer_frame_request(session, request.model_copy(update={"restart": False}))
        return frame

    return fetch_complete_frame
