"""The built-in VLA as a file: a policy file whose output is a chunk of joint targets."""

from functools import cached_property
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.base_policy import Plan, View
from footwork.formats.locating import BASE_NAME, sha256
from footwork.formats.policy_file import GraphFile
from footwork.formats.text_encoder import TextEncoder

BASE_OUTPUTS = ("action_chunk", "next_state", "features")
IMAGE_PREFIX = "image_"


class BaseFile(GraphFile):
    """A `Base`. The text encoder is loaded only for a wording whose embedding is not in the file."""

    outputs = BASE_OUTPUTS

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path, BASE_NAME) if Path(path).is_dir() else Path(path)
        super().__init__(self.path)
        if self.info.language is None:
            raise UserError(f"{self.name} does not say how it reads instructions; train it again")
        self._encoder_name = self.info.language.encoder
        self._embeddings = {
            text: np.array(x, np.float32) for text, x in self.info.language.embeddings.items()
        }
        self.step_s = self.info.control_dt
        self.cameras = {
            name.removeprefix(IMAGE_PREFIX): (shape[0], shape[1])
            for name, shape in self.inputs.items()
            if name.startswith(IMAGE_PREFIX)
        }

    @cached_property
    def sha256(self) -> str:
        return sha256(self.path)

    def __call__(self, view: View) -> Plan:
        if new := sorted(set(view.instructions) - self._embeddings.keys()):
            self._embeddings.update(zip(new, self._encoder(new)))
        readings = {IMAGE_PREFIX + camera: images for camera, images in view.images.items()}
        readings["joint_pos"] = view.joint_pos
        readings["instruction_embedding"] = np.stack([self._embeddings[text] for text in view.instructions])
        chunk, _, features = self.run(readings)
        return Plan(chunk, features)

    def close(self) -> None:
        pass

    @cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self._encoder_name)
