"""Tokenise prompts in a model's chat template, and find the token ids of the answer labels."""

import re
from array import array
from collections.abc import Sequence
from typing import Any

from relayloop.bench.prompts.templates import INSTRUCTION, LABELS
from relayloop.bench.scorer import Failure, check_results
from relayloop.common.errors import InputError
from relayloop.models.engine.tree import Tokens
from relayloop.models.local.line_tokenizer import can_tokenize_by_line, tokenize_by_line
from relayloop.models.local.template_date import freeze_template_date

_MATCH_NOTHING = "(?!)"
_MAX_TOKEN_CHARACTERS = 256  # bounds a prompt's token count from below, without tokenising it


class ChatTokenizer:
    """A tokenizer that formats each prompt as one user message, ready for the model's reply.

    Parameters
    ----------
    tokenizer
        A transformers tokenizer. If it has no chat template, prompts are tokenised as they are.
    context_length
        The maximum number of tokens in a prompt, or None for no limit.
    labels
        The tokens for YES and NO. None selects the first usable pair in `LABELS`.

    Attributes
    ----------
    labels, label_ids
        The selected labels and their token ids.

    Raises
    ------
    InputError
        If the labels are not single tokens.
    """

    def __init__(
        self, tokenizer: Any, context_length: int | None, labels: tuple[str, str] | None
    ) -> None:
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._has_template = tokenizer.chat_template is not None
        self._template = None
        if self._has_template:
            self._template = freeze_template_date(tokenizer.get_chat_template())
        self._tokenizes_by_line = self._has_template and can_tokenize_by_line(tokenizer)
        self._special_token_pattern = _compile_special_token_pattern(tokenizer)
        self.labels, self.label_ids = self._choose_labels([labels] if labels else LABELS)

    @property
    def eos_token_id(self) -> Any:
        """The id of the tokenizer's end-of-sequence token, or None if it has none."""
        return self._tokenizer.eos_token_id

    def get_label_ids(self, labels: tuple[str, str]) -> tuple[int, int]:
        """Return the token ids of `labels`. Raise `InputError` if they are not single tokens."""
        if labels == self.labels:
            return self.label_ids
        _, label_ids = self._choose_labels([labels])
        return label_ids

    def encode_prompts(self, prompts: Sequence[str]) -> list[Tokens]:
        """Return the tokens of each of `prompts`. Raise `ScoringError` if any is not usable."""
        return check_results(self.try_encode_prompts(prompts))

    def try_encode_prompts(self, prompts: Sequence[str]) -> list[Tokens | Failure]:
        """Return the tokens of each of `prompts`, or a `Failure` if it is empty or too long."""
        results: dict[int, Tokens | Failure] = {}
        pending: dict[int, str] = {}
        for index, prompt in enumerate(prompts):
            min_token_count = len(prompt) // _MAX_TOKEN_CHARACTERS
            if self._exceeds_context(min_token_count):
                results[index] = self._make_length_failure(prompt, f"over {min_token_count:,}")
            else:
                pending[index] = prompt
        if pending:
            token_lists = self._tokenize_prompts([*pending.values()])
            for index, tokens in zip(pending, token_lists, strict=True):
                results[index] = self._finalize_tokens(prompts[index], tokens)
        return [results[index] for index in range(len(prompts))]

    def compute_token_end_offsets(self, prompt: str) -> list[int]:
        """Return the character offset in `prompt` at which each token ends.

        The template's own tokens are included, with offsets outside `prompt`.
        """
        text = self._apply_template(prompt)
        encoding = self._tokenizer(
            text, add_special_tokens=not self._has_template, return_offsets_mapping=True
        )
        prompt_start = text.index(prompt)
        return [end - prompt_start for _, end in encoding["offset_mapping"]]

    def decode_token(self, token_id: int) -> str:
        """Return the text of the token `token_id`."""
        text: str = self._tokenizer.decode([token_id])
        return text

    def limit_reply_length(self, prompts: Sequence[Tokens], max_tokens: int) -> int:
        """Return `max_tokens`, reduced until a reply to each of `prompts` fits the context."""
        if self._context_length is None:
            return max_tokens
        return min(max_tokens, self._context_length - max(map(len, prompts)) + 1)

    def decode_reply(self, tokens: Tokens, stop_ids: set[int]) -> str | Failure:
        """Return the text of `tokens`, or a `Failure` if the last one is not in `stop_ids`."""
        if tokens[-1] not in stop_ids:
            return Failure.from_truncated_reply(self._tokenizer.decode(list(tokens)))
        text: str = self._tokenizer.decode(list(tokens[:-1]))
        return text

    def decode_text(self, tokens: Tokens) -> str:
        """Return the text of `tokens`, without that of special tokens."""
        text: str = self._tokenizer.decode(list(tokens), skip_special_tokens=True)
        return text

    def _tokenize_prompts(self, prompts: list[str]) -> Sequence[Tokens]:
        texts = self._apply_templates(prompts)
        if self._tokenizes_by_line:
            return tokenize_by_line(self._tokenizer, texts)
        return self._tokenize_texts(texts)

    def _finalize_tokens(self, prompt: str, tokens: Tokens) -> Tokens | Failure:
        """Escape any special token in `prompt`, and check the length of its `tokens`."""
        if self._special_token_pattern.search(prompt):
            tokens = self._tokenize_literally(prompt)
        if not prompt.strip() or not tokens:
            return Failure("a prompt is empty")
        if self._exceeds_context(len(tokens)):
            return self._make_length_failure(prompt, f"{len(tokens):,}")
        return array("i", tokens)  # the disk cache's keys depend on this type's bytes

    def _exceeds_context(self, token_count: int) -> bool:
        return self._context_length is not None and token_count > self._context_length

    def _make_length_failure(self, prompt: str, length_text: str) -> Failure:
        return Failure(
            f"a prompt of {length_text} tokens is longer than the model's context of "
            f"{self._context_length:,}, and prompts are never truncated; use fewer reports or a "
            f"model with a longer context (the prompt begins {prompt[:40]!r})"
        )

    def _apply_template(self, prompt: str) -> str:
        return self._apply_templates([prompt])[0]

    def _apply_templates(self, prompts: list[str]) -> list[str]:
        if not self._has_template:
            return prompts
        texts: list[str] = self._tokenizer.apply_chat_template(
            [[{"role": "user", "content": prompt}] for prompt in prompts],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=self._template,
        )
        return texts

    def _tokenize_texts(self, texts: list[str], **options: bool) -> list[list[int]]:
        # A chat template writes its own BOS token, and the tokenizer would add a second.
        input_ids: list[list[int]] = self._tokenizer(
            texts, add_special_tokens=not self._has_template, verbose=False, **options
        )["input_ids"]
        return input_ids

    def _tokenize_literally(self, prompt: str) -> list[int]:
        """Tokenise `prompt` in the template, treating special tokens in `prompt` as plain text."""
        [content] = self._tokenize_texts([prompt], split_special_tokens=True)
        if not self._has_template:
            return content
        prefix, suffix = self._tokenize_texts(self._apply_template(INSTRUCTION).split(INSTRUCTION))
        return prefix + content + suffix

    def _choose_labels(
        self, candidates: Sequence[tuple[str, str]]
    ) -> tuple[tuple[str, str], tuple[int, int]]:
        """Return the first of `candidates` whose labels each add one token, and their ids."""
        text = self._apply_template(INSTRUCTION)
        for labels in candidates:
            prompt, with_yes, with_no = self._tokenize_texts(
                [text, text + labels[0], text + labels[1]]
            )
            label_ids = with_yes[-1], with_no[-1]
            are_single_tokens = with_yes[:-1] == prompt == with_no[:-1]
            are_distinct = label_ids[0] != label_ids[1]
            if are_single_tokens and are_distinct and self._tokenizer.unk_token_id not in label_ids:
                return labels, label_ids
        listing = " or ".join(f"{yes!r} and {no!r}" for yes, no in candidates)
        raise InputError(
            f"the labels {listing} are not two different single tokens at this model's answer "
            "position; set `labels` to a pair that is"
        )


def _compile_special_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Return a pattern that matches the text of any special token of `tokenizer`."""
    added_tokens = tokenizer.added_tokens_decoder.values()
    alternatives = [re.escape(token.content) for token in added_tokens if token.special]
    return re.compile("|".join(alternatives) or _MATCH_NOTHING)
