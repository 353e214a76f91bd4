"""Reading an instruction: which keypoints it refers to, and what it asks to be done with them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SUMMARY_SIZE = 6
WIDTH = 48


class Meaning(NamedTuple):
    """What an instruction tells the rest of the VLA."""

    referents: Tensor
    """(B, R, K + 1): for each role in the sentence, logits over the keypoints and, last, over none."""
    summary: Tensor
    """(B, SUMMARY_SIZE): all else, such as its verb."""


class Reader(nn.Module):
    """Convolutions along the tokens tell each word's role by its neighbours, so word order counts.

    One map from words to keypoints serves all roles: a name that is learnt in one is known in the others.
    """

    def __init__(self, token_size: int, referents: int, keypoints: int) -> None:
        super().__init__()
        self.words = nn.Linear(token_size, WIDTH)
        self.context = nn.ModuleList(
            [nn.Conv1d(WIDTH, WIDTH, 5, padding=2), nn.Conv1d(WIDTH, WIDTH, 3, padding=3, dilation=3)]
        )
        self.attention = nn.Linear(WIDTH, referents + 1)
        self.names = nn.Linear(WIDTH, keypoints + 1)
        self.usual = nn.Parameter(torch.zeros(referents, keypoints + 1))
        self.summary = nn.Linear(WIDTH, SUMMARY_SIZE)

    def forward(self, tokens: Tensor) -> Meaning:
        """Read (B, L, token_size) vectors, of which those after a sentence's end are zero."""
        is_word = (tokens.abs().sum(2, keepdim=True) > 0).float()
        words = functional.silu(self.words(tokens)) * is_word
        hidden = words.transpose(1, 2)
        for layer in self.context:
            hidden = hidden + functional.silu(layer(hidden)) * is_word.transpose(1, 2)
        hidden = hidden.transpose(1, 2)
        weights = (self.attention(hidden) + 1e4 * (is_word - 1)).softmax(1).transpose(1, 2)
        summary = torch.tanh(self.summary((weights[:, -1:] @ hidden)[:, 0]))
        return Meaning(self.names(weights[:, :-1] @ words) + self.usual, summary)
