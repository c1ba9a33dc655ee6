"""What the tests of metrics and live drift share."""

import random

from prometheus_client.parser import text_string_to_metric_families

SENTENCE = "the red kite flies over plum trees and a grey heron waits by cold water"
FRESH = {"Connection": "close"}


def sentences(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(SENTENCE.split(), k=rng.randint(4, 12))) for _ in range(count)]


def scrape(server):
    families = text_string_to_metric_families(server.get("/metrics", headers=FRESH).text)
    return [sample for family in families for sample in family.samples]


def total(samples, name, **labels):
    named = [sample for sample in samples if sample.name == f"tokenloom_{name}"]
    return sum(sample.value for sample in named if labels.items() <= sample.labels.items())


def status_of(server, name, headers=None):
    models = server.get("/v1/status", headers=headers).json()["models"]
    return next(model for model in models if model["name"] == name)
