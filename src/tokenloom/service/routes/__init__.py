"""The routes that use a tokenizer. One that is listed here gets keys, limits, pins and OpenAPI."""

from tokenloom.service.routes import embeddings, prompts, texts, vllm

ROUTES = (*texts.ROUTES, *prompts.ROUTES, *vllm.ROUTES, embeddings.ROUTE)
