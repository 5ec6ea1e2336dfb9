"""A frozen network that turns a text into a vector."""

from typing import Any

import torch

from clnb.errors import InputError
from clnb.extras import require


def load_text_encoder(name: str, advice: str) -> Any:
    """A model of Sentence Transformers' on the CPU, by its name on Hugging Face or its folder."""
    library = require("sentence_transformers", "text")
    require("transformers", "text").logging.disable_progress_bar()
    options = {"use_safetensors": True, "dtype": torch.float32}
    try:
        with torch.random.fork_rng([]):
            return library.SentenceTransformer(name, device="cpu", model_kwargs=options)
    except Exception as error:  # the hub's client and the library raise many kinds
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot load the text encoder {name!r} ({reason}). {advice}") from error
