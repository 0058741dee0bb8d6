"""What a service does with its models, for record_traffic.py.

Each has two halves. `draw` runs in the recorder, and makes one request as plain data. `serve` runs in the measured process,
and needs only numpy. The text is the English of Python's own manual.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

Tensors = dict[str, Any]
Run = Callable[[Tensors], Tensors]


@dataclass
class Plan:
    """What requests are drawn from."""

    rng: random.Random
    inputs: dict[str, list[int | str]]  # the axes of the last model's inputs
    vocabulary: Path  # a tokenizer.json, or a Piper voice's JSON
    rows: int  # the most texts in a request
    tokens: int  # the most in a text, a transcript or a conversation
    pad: int  # lengths are rounded up to a multiple of this


@cache
def paragraphs() -> list[str]:
    from pydoc_data.topics import topics

    return [" ".join(text.split()) for topic in topics.values() for text in topic.split("\n\n") if len(text) > 40]


def passage(rng: random.Random) -> str:
    """Returns a few paragraphs: mostly one or two, and now and then many."""
    first = rng.randrange(len(paragraphs()))
    return " ".join(paragraphs()[first : first + 1 + int(rng.expovariate(1))])


@cache
def tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(path)).compile()


def encode(plan: Plan, texts: list[Any]) -> Any:
    """Returns a batch that is padded to its longest text."""
    from tokenizers import Padding, Truncation

    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    padding, truncation = Padding(pad_to_multiple_of=plan.pad), Truncation(plan.tokens)
    batch = tokenizer(plan.vocabulary).encode_batch(texts, padding=padding, truncation=truncation)
    return {name: [list(getattr(text, fields[name])) for text in batch] for name in plan.inputs}


def draw_texts(plan: Plan) -> Any:
    return encode(plan, [passage(plan.rng) for _ in range(plan.rng.randint(1, plan.rows))])


def draw_candidates(plan: Plan) -> Any:
    query = " ".join(passage(plan.rng).split()[:8])
    return encode(plan, [(query, passage(plan.rng)) for _ in range(plan.rng.randint(1, plan.rows))])


def serve_tokens(runs: list[Run], request: Any) -> None:
    for run in runs:
        run({name: np.array(rows, np.int64) for name, rows in request.items()})


def draw_sentence(plan: Plan) -> Any:
    """Letters stand for the phonemes that they look like. Piper wants a blank after each, and marks at both ends."""
    ids = json.loads(plan.vocabulary.read_text())["phoneme_id_map"]
    letters = [letter for letter in passage(plan.rng).split(". ")[0].lower() if letter in ids]
    return [number for letter in ["^", *letters[: plan.tokens // 2 - 2], "$"] for number in ids[letter] + ids["_"]]


def serve_sentence(runs: list[Run], phonemes: Any) -> None:
    scales = np.array([0.667, 1, 0.8], np.float32)  # Piper's defaults: noise, length, and the noise of durations
    runs[0]({"input": np.array([phonemes]), "input_lengths": np.array([len(phonemes)]), "scales": scales})


def empty_cache(plan: Plan) -> dict[str, list[int]]:
    """Returns the shape of each past input, [batch, heads, tokens, size], with one row and no tokens."""
    usual_head_size = 64  # where a file leaves it free
    pasts = {name: axes for name, axes in plan.inputs.items() if name.startswith("past")}
    return {name: [1, int(axes[1]), 0, axes[3] if isinstance(axes[3], int) else usual_head_size] for name, axes in pasts.items()}


def present_of(past: str) -> str:
    return past.replace("past_key_values", "present")


def draw_clip(plan: Plan) -> Any:
    return {"tokens": 1 + int(plan.tokens * plan.rng.random() ** 3), "cache": empty_cache(plan)}


def serve_clip(runs: list[Run], request: Any) -> None:
    """Runs Whisper's encoder and its merged decoder. The clip is noise, so the request says where the transcript ends."""
    encoder, decoder = runs
    features = np.random.default_rng(request["tokens"]).random((1, 80, 3000), np.float32)
    heard = encoder({"input_features": features})["last_hidden_state"]
    pasts = {name: np.zeros(shape, np.float32) for name, shape in request["cache"].items()}
    ids = [50258, 50259, 50359, 50363]  # transcribe English, without timestamps
    for step in range(request["tokens"]):
        inputs = {"input_ids": np.array([ids]), "encoder_hidden_states": heard, "use_cache_branch": np.array([step > 0])}
        outputs = decoder(inputs | pasts)
        ids = [int(outputs["logits"][0, -1].argmax())]
        # The encoder's keys and values come from the first step, and stay.
        pasts |= {name: outputs[present_of(name)] for name in pasts if step == 0 or ".decoder." in name}
        del outputs


def draw_conversation(plan: Plan) -> Any:
    """Returns turns, each the user's tokens and the length of the answer, that together fit the context."""
    turns, room = [], plan.tokens
    while room > 1:
        text = f"<|im_start|>user\nExplain: {passage(plan.rng)}<|im_end|>\n<|im_start|>assistant\n"
        ids = list(tokenizer(plan.vocabulary).encode(text).ids)[: room - 1]
        answer = min(plan.rng.randint(4, 40), room - len(ids))
        turns.append([ids, answer])
        room -= len(ids) + answer
    return {"turns": turns, "cache": empty_cache(plan), "inputs": list(plan.inputs)}


def serve_conversation(runs: list[Run], request: Any) -> None:
    """Feeds each step's presents back as the next step's pasts."""
    pasts = {name: np.zeros(shape, np.float32) for name, shape in request["cache"].items()}
    seen = 0
    for ids, answer in request["turns"]:
        for _ in range(answer):
            inputs = {
                "input_ids": np.array([ids]),
                "attention_mask": np.ones((1, seen + len(ids)), np.int64),
                "position_ids": np.arange(seen, seen + len(ids))[None],
            }
            outputs = runs[0]({name: x for name, x in inputs.items() if name in request["inputs"]} | pasts)
            seen += len(ids)
            ids = [int(outputs["logits"][0, -1].argmax())]
            pasts = {name: outputs[present_of(name)] for name in pasts}
            del outputs


@dataclass
class Service:
    draw: Callable[[Plan], Any]
    serve: Callable[[list[Run], Any], None]


SERVICES = {
    "embedder": Service(draw_texts, serve_tokens),
    "reranker": Service(draw_candidates, serve_tokens),
    "speech-in": Service(draw_clip, serve_clip),
    "speech-out": Service(draw_sentence, serve_sentence),
    "chat": Service(draw_conversation, serve_conversation),
}
