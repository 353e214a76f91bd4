"""Small policies with random weights, built and saved by LeRobot itself."""

import pytest

pytest.importorskip("lerobot", reason="needs lerobot; run .ci/integrations")

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from transformers import AutoConfig, AutoProcessor

VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
CAMERAS = {"front": (48, 64), "handeye": (32, 32)}
SMALL_ACT = {
    "chunk_size": 8,
    "n_action_steps": 4,
    "dim_model": 32,
    "n_heads": 2,
    "dim_feedforward": 64,
    "n_encoder_layers": 1,
    "n_vae_encoder_layers": 1,
    "pretrained_backbone_weights": None,
}


def statistics(cameras=CAMERAS, joints=6):
    ramp = torch.arange(float(joints))
    stats = {}
    for key, mean, std in (("observation.state", 3 * ramp, 30 - ramp), ("action", 9 * ramp - 10, 10 + ramp)):
        stats[key] = {"mean": mean, "std": std, "min": mean - 2 * std, "max": mean + 2 * std}
    for camera in cameras:
        mean = torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)
        stats[f"observation.images.{camera}"] = {"mean": mean, "std": mean / 2}
    return stats


def save(folder, kind, cameras=CAMERAS, joints=6, **options):
    inputs = {"observation.state": PolicyFeature(FeatureType.STATE, (joints,))}
    for camera, size in cameras.items():
        inputs[f"observation.images.{camera}"] = PolicyFeature(FeatureType.VISUAL, (3, *size))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (joints,))}
    config = make_policy_config(kind, input_features=inputs, output_features=outputs, device="cpu", **options)
    torch.manual_seed(0)
    get_policy_class(kind)(config).save_pretrained(folder)
    save_processors(folder, config, statistics(cameras, joints))
    return folder


def save_processors(folder, config, stats, rename=None):
    pre, post = make_pre_post_processors(config, dataset_stats=stats)
    pre.steps[0].rename_map = rename or {}
    pre.save_pretrained(folder)
    post.save_pretrained(folder)


def shrunken_vlm(folder):
    """SmolVLM's tokenizer and architecture, two layers deep. Only its small files are downloaded."""
    config = AutoConfig.from_pretrained(VLM)
    small = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config.text_config.update(small | {"num_key_value_heads": 2, "head_dim": 16, "dtype": torch.float32})
    config.vision_config.update(small | {"image_size": 128})
    config.save_pretrained(folder)
    AutoProcessor.from_pretrained(VLM).save_pretrained(folder)
    return str(folder)


def small_smolvla(vlm):
    sizes = {"chunk_size": 8, "n_action_steps": 8, "num_steps": 3, "resize_imgs_with_padding": (128, 128)}
    return sizes | {"vlm_model_name": vlm, "num_vlm_layers": 2}


def shrink_pi0(monkeypatch):
    """Its sizes are not in its config, so they are changed in its module, for saving and loading alike."""
    from lerobot.policies.pi0 import modeling_pi0 as pi0

    full = pi0.PaliGemmaForConditionalGenerationWithPiGemma

    def small(config):
        config.text_config.vocab_size = 50_000
        config.vision_config.update({"num_hidden_layers": 1, "intermediate_size": 64, "projection_dim": 32})
        return full(config=config)

    monkeypatch.setattr(pi0, "PaliGemmaForConditionalGenerationWithPiGemma", small)
    monkeypatch.setattr(pi0, "get_gemma_config", lambda _: pi0.GemmaConfig(32, 2, 64, 8, 1, 16))
