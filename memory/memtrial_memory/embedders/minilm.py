"""all-MiniLM-L6-v2 on ONNX Runtime: English sentences by meaning, in 384 numbers."""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrial_memory.errors import ModelError, missing_extra

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model.onnx", "tokenizer.json")
_LONGEST = 256  # word pieces, as the model was trained
_WIDTH = 384


class MiniLmEmbedder:
    """Downloads the model (90 MB) from Hugging Face on first use, unless `folder` or MEMTRIAL_MINILM holds a copy."""

    name = "minilm"

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = folder or os.environ.get("MEMTRIAL_MINILM")
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        with self._loading:
            session, tokenizer = self._loaded = self._loaded or self._load()
        vectors = np.zeros((len(texts), _WIDTH), np.float32)
        # One at a time: padding would cost more than a batch saves, and a vector never depends on its neighbours.
        for row, text in enumerate(texts):
            pieces = tokenizer.encode(text[: _LONGEST * 20]).ids
            ids = np.array([pieces[:-1][: _LONGEST - 1] + pieces[-1:]], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[row] = session.run(None, inputs)[0][0].mean(axis=0)
        return vectors

    def _load(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]
            from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]
            from tokenizers import Tokenizer  # type: ignore[import-not-found, import-untyped, unused-ignore]
        except ImportError as error:
            raise missing_extra("The minilm embedder", "embeddings") from error

        def fetch(name: str) -> str:
            if self._folder:
                return str(Path(self._folder, name))
            try:
                return str(hf_hub_download(_REPOSITORY, name, local_files_only=True))
            except OSError:
                return str(hf_hub_download(_REPOSITORY, name))

        try:
            model, vocabulary = map(fetch, _FILES)
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            settings = json.loads(Path(vocabulary).read_bytes()) | {"padding": None, "truncation": None}
            tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        except Exception as error:  # the three libraries share no base class
            raise ModelError(
                f"Cannot load {_REPOSITORY}: {error}. Without a network, put its {' and '.join(_FILES)} in a folder "
                "and name that in MEMTRIAL_MINILM."
            ) from error
        return session, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from 1.0 on
