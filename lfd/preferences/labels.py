"""Turns the label settings into pairs to train on and pairs to hold out."""

import logging
import math
from pathlib import Path

from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput
from lfd.preferences import published, queries, sheet
from lfd.preferences.queries import Pairs
from lfd.preferences.settings import DEFAULT_LENGTH, DEFAULT_PAIRS, LabelSettings

MOST_HELD_OUT = 1000


def load(settings: LabelSettings, episodes: Episodes, dataset: object = None) -> Pairs:
    """The pairs that `settings.labels` names. `dataset` is the name or path that `episodes` came from."""
    if settings.labels is None:
        raise BadInput("Give --labels: a file from `lfd label`, a folder of published labels, or scripted.")
    if settings.labels.strip().lower() == "scripted":
        length, count = settings.query_len or DEFAULT_LENGTH, settings.num_query or DEFAULT_PAIRS
        return queries.scripted(episodes, length, count, settings.data_seed, settings.teacher_ties, settings.skip_ties)
    if settings.skip_ties:
        raise BadInput("skip_ties draws new pairs, so it applies only with --labels=scripted.")
    if (folder := Path(settings.labels).expanduser()).is_dir():
        pairs = published.read(folder, episodes, dataset, settings.query_len, settings.use_human_label)
    else:
        pairs = sheet.read(settings.labels, episodes)
    if settings.query_len not in (None, pairs.length):
        raise BadInput(f"query_len is {settings.query_len}, but {settings.labels} has segments of {pairs.length}.")
    if (settings.num_query or 0) > len(pairs):
        raise BadInput(f"num_query is {settings.num_query:,}, but {settings.labels} has only {len(pairs):,} labels.")
    pairs = pairs[-(settings.num_query or 0) :]
    if settings.use_human_label:
        return pairs
    return queries.teach(episodes, pairs.starts, pairs.length, settings.teacher_ties)


def split(settings: LabelSettings, pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Training pairs, and the last ones for validation. No pair is in both, even if it was labelled twice."""
    count = min(math.ceil(round(settings.validation_share * len(pairs), 6)), MOST_HELD_OUT, len(pairs) - 1)
    training, held_out = pairs[: len(pairs) - count], pairs[len(pairs) - count :]
    seen = set(map(frozenset, held_out.starts.tolist()))
    training = training[[frozenset(pair) not in seen for pair in training.starts.tolist()]]  # type: ignore[index]
    if (training.preference == queries.TIE).all():
        raise BadInput(f"None of the {len(training):,} training pairs prefers a segment, so there is nothing to learn.")
    if settings.balance:
        training = queries.balanced(training, settings.data_seed)
    logging.getLogger("lfd").info(
        "%d training pairs (%d ties) and %d held out, with segments of %d steps.",
        *(len(training), (training.preference == queries.TIE).sum(), len(held_out), pairs.length),
    )
    return training, held_out
