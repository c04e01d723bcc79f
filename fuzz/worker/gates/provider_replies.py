"""What the APIs of chat models and embeddings answer an app that calls them directly."""

from thawline.models.values import Json

_TEXT = "Done."
_DIMENSIONS = 1536


def provider_reply(place: str, request: Json) -> Json:
    """`place` is a host and a path. None if it is no such API."""
    request = request if isinstance(request, dict) else {}
    common = {"id": "1", "model": request.get("model", ""), "created": 0}
    if place.endswith("/chat/completions"):
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": _TEXT},
        }
        return common | {"object": "chat.completion", "choices": [choice]}
    if place.endswith("/v1/responses"):
        content = [{"type": "output_text", "text": _TEXT, "annotations": []}]
        return common | {
            "output": [{"id": "1", "type": "message", "role": "assistant", "content": content}]
        }
    if place.endswith("anthropic.com/v1/messages"):
        said = {
            "role": "assistant",
            "content": [{"type": "text", "text": _TEXT}],
            "stop_reason": "end_turn",
        }
        return common | said | {"type": "message", "usage": {"input_tokens": 1, "output_tokens": 1}}
    if place.endswith(":generateContent"):
        grounding: Json = {"groundingChunks": [], "groundingSupports": []}
        candidate = {"role": "model", "parts": [{"text": _TEXT}]}
        return {
            "candidates": [
                {"content": candidate, "finishReason": "STOP", "groundingMetadata": grounding}
            ]
        }
    if place.endswith("/embeddings"):
        texts = request.get("input")
        count = len(texts) if isinstance(texts, list) and not isinstance(texts[0], int) else 1
        vector = [1.0] + [0.0] * (request.get("dimensions", _DIMENSIONS) - 1)
        return common | {"data": [{"index": index, "embedding": vector} for index in range(count)]}
    return None
