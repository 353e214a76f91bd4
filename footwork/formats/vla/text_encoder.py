"""Instruction embeddings, by a frozen sentence encoder in ONNX."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from footwork.errors import UserError, optional

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
MOST_TOKENS = 256
TOKEN_SIZE = 64
"""The numbers that are kept of each token's vector."""


class TextEncoder:
    """A sentence encoder from a Hugging Face model or a folder, with tokenizer.json and onnx/model.onnx."""

    def __init__(self, source: str, download: bool = True) -> None:
        """Without `download`, as for a name that a file gave, only the default encoder is fetched."""
        download = download or source == DEFAULT_ENCODER
        with optional("vla"):
            from tokenizers import Tokenizer
        try:
            described = json.loads(Path(_file(source, "tokenizer.json", download)).read_bytes())
            tokenizer = Tokenizer.from_str(json.dumps(described | {"padding": None, "truncation": None}))
            # From 1.0 on, only a compiled one encodes.
            self._tokenizer: Any = getattr(tokenizer, "compile", lambda: tokenizer)()
            model = _file(source, "onnx/model.onnx", download)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # more would spin beside a control loop or a training
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except UserError:
            raise
        except Exception as error:  # three libraries, whose errors share no other base
            raise UserError(
                f"cannot load the text encoder {source} ({type(error).__name__}); it needs tokenizer.json "
                "and onnx/model.onnx, in a folder or on Hugging Face, which takes a connection the first time"
            ) from error

    def __call__(self, instructions: Sequence[str]) -> np.ndarray:
        """(B, E): the mean over each one's tokens, of length 1."""
        means = np.stack([self.tokens(text).mean(0) for text in instructions])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True), np.float32)

    def tokens(self, text: str) -> np.ndarray:
        """(tokens, E): each token's vector, in the context of the sentence."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        if not text.strip() or ids.size > MOST_TOKENS:
            raise UserError(f"an instruction must not be blank or over {MOST_TOKENS} tokens: {text[:40]!r}")
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {x.name: offered[x.name] for x in self._session.get_inputs()})[0]
        return np.asarray(tokens[0], np.float32)


def principal_projection(sentences: Sequence[np.ndarray]) -> np.ndarray:
    """(E + 1, size): the affine map of token vectors to their main directions, with a spread of 1 overall."""
    tokens = np.concatenate(sentences).astype(np.float64)
    centre = tokens.mean(0)
    variances, directions = np.linalg.eigh((tokens - centre).T @ (tokens - centre) / len(tokens))
    matrix = directions[:, ::-1][:, :TOKEN_SIZE] / np.sqrt(max(variances[-TOKEN_SIZE:].mean(), 1e-12))
    # The offset keeps a token from being all zeros, which marks a sentence's end.
    return np.asarray(np.vstack([matrix, 0.01 - centre @ matrix]).round(4))


def projected(text: str, tokens: np.ndarray, projection: np.ndarray, length: int) -> np.ndarray:
    """An instruction's token vectors as a base file takes them: (length, size), with zeros after the end."""
    if len(tokens) > length:
        raise UserError(
            f"the instruction {text[:40]!r} has {len(tokens)} tokens, and this base takes {length}; "
            "shorten it, or train a base with more --network.text-tokens"
        )
    if tokens.shape[1] + 1 != len(projection):
        raise UserError("the text encoder is not the one that this base was trained with; restore that one")
    rows = (tokens @ projection[:-1] + projection[-1]).round(2)
    return np.pad(rows, ((0, length - len(rows)), (0, 0))).astype(np.float32)


def _file(source: str, name: str, download: bool) -> str:
    if Path(source).is_dir():
        return str(Path(source, name))
    with optional("vla"):
        from huggingface_hub import hf_hub_download
    try:
        return hf_hub_download(source, name, local_files_only=not download)
    except FileNotFoundError as error:
        if download:
            raise
        raise UserError(
            f"a file names the text encoder {source}, which is not on this computer; "
            f"if you trust it, run: hf download {source} tokenizer.json onnx/model.onnx"
        ) from error
