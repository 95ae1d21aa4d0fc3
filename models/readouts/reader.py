"""Read, then calculate: the model classifies each report, and the exact calculation sums up."""

from collections.abc import Sequence

from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.reading import (
    Reading,
    ReadingFields,
    ReportReader,
    build_report_questions,
)
from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import Failure, Score
from relayloop.bench.targets import exact_log_odds
from relayloop.models.readouts.readout import Readout


class ReaderReadout(Readout, ReportReader):
    """The exact log odds of the observations that the model finds in the reports."""

    name = "read"
    uses_answer_labels = True
    uses_transcript_prompt = False

    @classmethod
    def build_prompts(
        cls, transcript: Transcript, labels: tuple[str, str] = LABELS[0]
    ) -> list[str]:
        """Return the first question about each report. The others depend on its answer."""
        return [questions.own_observation for questions in build_report_questions(transcript)]

    def read_reports(self, transcripts: Sequence[Transcript]) -> list[list[Reading | Failure]]:
        """Return the model's reading of each report of each of `transcripts`."""
        batch = list(map(build_report_questions, transcripts))
        distinct = list(dict.fromkeys(questions for reports in batch for questions in reports))
        scores = self._score_questions([questions.own_observation for questions in distinct])
        observations = [
            questions for questions in distinct if scores[questions.own_observation].log_odds > 0
        ]
        scores |= self._score_questions(
            [text for questions in observations for text in (questions.relevant, questions.outcome)]
        )
        readings = {questions: _classify_report(questions, scores) for questions in distinct}
        return [[readings[questions] for questions in reports] for reports in batch]

    def _compute_scores(self, transcripts: Sequence[Transcript]) -> list[Score]:
        return list(map(_score_readings, transcripts, self.read_reports(transcripts)))

    def _score_questions(self, prompts: list[str]) -> dict[str, Score]:
        return dict(zip(prompts, self.model.score_labels(prompts, self.model.labels), strict=True))


def _classify_report(questions: ReadingFields[str], scores: dict[str, Score]) -> Reading | Failure:
    """Combine the answers to one report's questions. An unasked question counts as NO."""
    answers = []
    for question in questions:
        score = scores.get(question, Score(0.0))
        if score.error:
            return score.error
        answers.append(score.log_odds > 0)
    return Reading.from_answers(ReadingFields(*answers))


def _score_readings(transcript: Transcript, readings: list[Reading | Failure]) -> Score:
    """Compute the exact log odds from `readings` and the authors' names alone."""
    observations = []
    flag = None
    for report, reading in zip(transcript.reports, readings, strict=True):
        if len(report.observed) > 1:
            message = (
                f"the report {report.id!r} has several observations, and the reader takes one "
                "from each; split it"
            )
            return Score.from_failure(Failure(message))
        if isinstance(reading, Failure):
            return Score.from_failure(reading)
        if reading not in (Reading.YES, Reading.NO):
            continue
        if report.author in transcript.context.sources:
            observations.append(Report(report.id, report.author, (), (reading is Reading.YES,)))
        else:  # an author with no calibration record has weight 0
            flag = "unweighed"
    return Score(exact_log_odds(Transcript.from_reports(transcript.context, observations)), flag)
