"""Instructions as vectors, by a frozen sentence encoder in ONNX."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from footwork.errors import UserError, optional

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
LONGEST_INSTRUCTION = 1000
MOST_TOKENS = 256


class TextEncoder:
    """`source` is a Hugging Face model or a folder, with tokenizer.json and onnx/model.onnx."""

    def __init__(self, source: str) -> None:
        with optional("vla"):
            from tokenizers import Tokenizer
        try:
            self._tokenizer = Tokenizer.from_file(_file(source, "tokenizer.json"))
            model = _file(source, "onnx/model.onnx")
            self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        except UserError:
            raise
        except Exception as error:  # three libraries, whose errors share no other base
            raise UserError(
                f"cannot load the text encoder {source} ({type(error).__name__}); it needs tokenizer.json "
                "and onnx/model.onnx, in a folder or on Hugging Face, which takes a connection the first time"
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)

    def __call__(self, instructions: Sequence[str]) -> np.ndarray:
        """(B, E): the mean over each one's tokens, of length 1."""
        return np.stack([self._embed(text) for text in instructions])

    def _embed(self, text: str) -> np.ndarray:
        if not 0 < len(text.strip()) <= LONGEST_INSTRUCTION:
            raise UserError(f"an instruction must have 1 to {LONGEST_INSTRUCTION} characters")
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {x.name: offered[x.name] for x in self._session.get_inputs()})[0]
        mean = tokens[0].mean(0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)


def _file(source: str, name: str) -> str:
    if Path(source).is_dir():
        return str(Path(source, name))
    with optional("vla"):
        from huggingface_hub import hf_hub_download
    return hf_hub_download(source, name)
