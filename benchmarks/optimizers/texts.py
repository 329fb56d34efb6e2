"""Text classification: AG News and DBpedia (Zhang, Zhao and LeCun, 2015), and DistilBERT."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from .splits import Examples, Splits, hold_out_validation, split_examples

CHECKPOINT = "distilbert/distilbert-base-uncased"
AG_NEWS_TEST_PATH = Path(__file__).parents[3] / "shared" / "data" / "ag_news" / "test.csv"
#: The Hugging Face repository and the text columns of each full data set.
HUB_DATASETS = {
    "ag-news": ("fancyzhx/ag_news", ["text"]),
    "dbpedia": ("fancyzhx/dbpedia_14", ["title", "content"]),
}
NAMES = ("ag-news-subset", *HUB_DATASETS)


@cache
def load_texts(name: str, token_count: int) -> Splits:
    """Load one of `NAMES` as token IDs of shape (n, token_count), truncated or padded.

    "ag-news-subset" is the 7600 test articles of AG News, of which 1600 are the test set here.
    """
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT)

    def tokenize_texts(texts: list[str], labels: Sequence[int]) -> Examples:
        tokens = tokenizer(texts, max_length=token_count, truncation=True, padding="max_length")
        return Examples(np.array(tokens["input_ids"]), np.array(labels))

    rng = np.random.default_rng(0)
    if name in HUB_DATASETS:
        train, test = (tokenize_texts(*_download_texts(name, s)) for s in ("train", "test"))
        test = test.select_rows(rng.permutation(len(test.labels)))  # DBpedia is sorted by class.
    else:
        train, test = split_examples(tokenize_texts(*_read_ag_news_test()), 1600, rng)
    return hold_out_validation(train, test, rng)


def _read_ag_news_test() -> tuple[list[str], list[int]]:
    with AG_NEWS_TEST_PATH.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    # The columns are the class from 1, the title and the description, in which \ is a line break.
    return [" ".join(row[1:]).replace("\\", " ") for row in rows], [int(row[0]) - 1 for row in rows]


def _download_texts(name: str, split: str) -> tuple[list[str], list[int]]:
    from datasets import load_dataset

    repository, columns = HUB_DATASETS[name]
    table = load_dataset(repository, split=split).to_dict()
    rows = zip(*(table[column] for column in columns), strict=True)
    return [" ".join(row).replace("\\", " ") for row in rows], table["label"]


class DistilBertClassifier(nn.Module):
    """Pretrained DistilBERT with a new classification head, from padded token IDs to logits."""

    def __init__(self, class_count: int) -> None:
        from transformers import AutoModelForSequenceClassification, logging

        super().__init__()
        logging.set_verbosity_error()  # Loading otherwise warns that the head is untrained.
        logging.disable_progress_bar()
        self.network = AutoModelForSequenceClassification.from_pretrained(
            CHECKPOINT, num_labels=class_count
        )
        self.train()  # `from_pretrained` disables dropout.

    def forward(self, token_ids: torch.Tensor) -> torch.Tensor:
        mask = token_ids != self.network.config.pad_token_id
        return self.network(input_ids=token_ids, attention_mask=mask).logits
