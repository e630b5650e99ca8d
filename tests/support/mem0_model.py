"""A model for Mem0 to call. It reads Mem0's real prompt, and is scripted."""

import json
import re

from memtrial_memory.embedders.hashed import HashedEmbedder


def section(request, title):
    return "".join(re.findall(rf"(?s)## {title}\n(.*?)\n\n#", request["messages"][-1]["content"]))


def as_mem0_expects(request):
    """Each message of the user is a fact, unless the instructions say "Do not store" a word that it has."""
    if request.path.endswith("/embeddings"):
        return embeddings(request)
    banned = re.findall(r"Do not store (?:an? |the )?(\w+)", section(request, "Custom Instructions"))
    said = re.findall(r"(?m)^user: (.*)", section(request, "New Messages"))
    return json.dumps({"memory": [{"text": f"Said: {text}"} for text in said if not any(w in text for w in banned)]})


def embeddings(request):
    vectors = HashedEmbedder().embed(request["input"])
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": 1000 * len(data), "total_tokens": 1000 * len(data)}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}
