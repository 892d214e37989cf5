"""Texts as vectors, from a sentence encoder in ONNX form."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from canter.core.errors import EnvError
from canter.system.extras import needs_extra, without_telemetry

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported
FILES = "onnx/model.onnx", "tokenizer.json"
MOST_TOKENS = 256  # as the default model was trained
TEXTS_PER_BATCH = 32
REMEMBERED_BATCHES = 2048


class TextEncoder:
    """It gives each text the mean of its tokens' outputs, at unit length. Long texts are cut.

    `model` is a folder, or a name on the Hugging Face hub, with onnx/model.onnx and tokenizer.json.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL):
        without_telemetry()
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            from huggingface_hub import hf_hub_download
            from onnxruntime import InferenceSession, SessionOptions
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError as error:
            raise EnvError(needs_extra("The text encoder", "text")) from error
        settings = SessionOptions()  # idle threads would spin, and hold up training
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            network, vocabulary = (
                str(Path(model, name))
                if Path(model).is_dir()
                else hf_hub_download(str(model), name)
                for name in FILES
            )
            self._session = InferenceSession(network, settings, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(vocabulary)
        except Exception as error:  # these libraries share no narrower class
            raise EnvError(
                f"The text encoder {model} did not load. It should be a folder, or a name on the "
                f"Hugging Face hub, with {' and '.join(FILES)}. {error}"
            ) from error
        tokenizer.truncation, tokenizer.padding = Truncation(MOST_TOKENS), Padding()
        self._tokenizer = tokenizer.compile()
        # Each copy of an environment asks for the same texts.
        self._memory_indices = lru_cache(REMEMBERED_BATCHES)(self._encode)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        starts = range(0, len(texts), TEXTS_PER_BATCH)
        batches = (tuple(texts[start : start + TEXTS_PER_BATCH]) for start in starts)
        return np.concatenate([*map(self._memory_indices, batches)])

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        tokens = self._tokenizer.encode_batch(list(texts))
        ids, real = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        given = {"input_ids": ids, "attention_mask": real, "token_type_ids": np.zeros_like(ids)}
        outputs = self._session.run(
            None, {i.name: given[i.name] for i in self._session.get_inputs()}
        )
        summed = (outputs[0] * real[..., None]).sum(1, dtype=np.float32)
        return summed / np.linalg.norm(summed, axis=-1, keepdims=True)


default_encoder = cache(TextEncoder)
