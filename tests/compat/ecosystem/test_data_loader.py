import json
import os

import pytest
import torch
import transformers
from torch.utils.data import DataLoader

import tokenloom as tl

TEXTS = [f"Loom {n} weaves " + "thread into cloth and " * (n % 9) for n in range(61)]


@pytest.fixture(scope="module")
def tok():
    return tl.train(tl.Corpus.from_texts(TEXTS), vocab_size=290, chat_template="chatml")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "texts.txt"
    path.write_text("\n".join(TEXTS))
    return tl.Corpus(path, split="line")


@pytest.fixture(scope="module")
def data(corpus, tok, tmp_path_factory):
    return tl.build(corpus, tok, tmp_path_factory.mktemp("data"), shard_tokens=300)


@pytest.fixture
def llama(tok):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=tok.vocab_size,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


def listed(batches):
    return [{name: array.tolist() for name, array in batch.items()} for batch in batches]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("encoded", [True, False])
def test_workers_change_nothing(data, corpus, tok, method, encoded):
    options = {"shuffle": 1, "bucket": True, "rank": 1, "world_size": 2, "start": 3}
    expected = listed(tl.batches(data, 3, **options))
    source = {"source": data} if encoded else {"source": corpus, "tokenizer": tok}
    batches = tl.batches(batch_size=3, **source, **options)
    assert listed(DataLoader(batches, batch_size=None)) == expected
    loader = DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context=method)
    assert listed(loader) == expected


def test_workers_follow_phases_and_shards(data, tok, tmp_path):
    other = tl.build(tl.Corpus.from_texts(TEXTS[:9]), tok, tmp_path)
    options = {"window": 16, "boundaries": True, "shuffle_shards": 2, "rank": 1, "world_size": 2}
    batches = tl.batches([(5, data), (6, {data: 1, other: 2})], 3, start=2, **options)
    loader = DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context="fork")
    assert listed(loader) == listed(batches)


def test_workers_hand_out_no_damaged_ids(corpus, tok, tmp_path):
    data = tl.build(corpus, tok, tmp_path, layout="flat")
    loader = DataLoader(tl.batches(data, 3), None, num_workers=1, multiprocessing_context="fork")
    with (tmp_path / "train.bin").open("r+b") as file:
        file.write(bytes(64))
    with pytest.raises(tl.TokenloomError, match=r"train\.bin is damaged"):
        list(loader)


def test_a_loader_that_would_batch_the_batches_is_told(data):
    with pytest.raises(tl.TokenloomError, match="batch_size=None"):
        next(iter(DataLoader(tl.batches(data, 3))))


def test_workers_do_not_split_a_pipe_between_them(tok, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    batches = tl.batches(tmp_path / "pipe", 3, tokenizer=tok)
    loader = DataLoader(batches, batch_size=None, num_workers=1, multiprocessing_context="fork")
    with pytest.raises(tl.TokenloomError, match="num_workers=0"):
        list(loader)


def test_a_model_learns(data, llama):
    optimizer = torch.optim.AdamW(llama.parameters(), lr=0.02)
    losses = []
    for batch in DataLoader(tl.batches(data, 8, window=32, shuffle=0, steps=25), batch_size=None):
        loss = llama(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2


def test_a_rank_with_no_row_left_adds_no_gradient(data, llama):
    batch = tl.batches(data, 1, rank=1, world_size=2)[-1]
    llama(**{name: torch.from_numpy(array) for name, array in batch.items()}).loss.backward()
    assert all((parameter.grad == 0).all() for parameter in llama.parameters())


@pytest.mark.parametrize("shape", ["window", "corpus", "pack"])
def test_each_document_of_a_row_has_the_logits_that_it_has_alone(
    corpus, data, tok, llama, tmp_path, shape
):
    def gap(batches):
        (batch,) = DataLoader(batches, batch_size=None)
        gaps = []
        for ids, logits in zip(batch["input_ids"], llama(**batch).logits, strict=True):
            ends = ((ids[:-1] == data[0][-1]).nonzero().ravel() + 1).tolist()
            alone = [llama(part[None]).logits[0] for part in ids.tensor_split(ends)]
            # Padding is the separator again and again, and has no logits to compare.
            is_text = torch.cat([torch.tensor([True]), ids[1:] != data[0][-1]])
            gaps.append((torch.cat(alone) - logits)[is_text].abs().max().item())
        return max(gaps)

    windows = {"window": 64, "shuffle": 0, "steps": 1}
    if shape == "pack":
        packed = tl.build(corpus, tok, tmp_path, pack=24)
        assert len(packed) > len(data)
        assert gap(tl.batches(packed, len(packed))) < 1e-5
    else:
        source = {"source": data} if shape == "window" else {"source": corpus, "tokenizer": tok}
        assert gap(tl.batches(batch_size=6, boundaries=True, **source, **windows)) < 1e-5
        assert gap(tl.batches(batch_size=6, **source, **windows)) > 1e-2


def test_packed_chats_have_the_loss_of_the_same_chats_apart(tok, llama, tmp_path):
    turns = ([("user", text[:20]), ("assistant", text)] for text in TEXTS[:12])
    records = ({"messages": [{"role": r, "content": c} for r, c in chat]} for chat in turns)
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, records)))
    corpus = tl.Corpus(tmp_path / "chats.jsonl", chat=True)
    losses, heights = [], []
    for pack in (None, 256):
        data = tl.build(corpus, tok, tmp_path / str(pack), pack=pack)
        (batch,) = DataLoader(tl.batches(data, 12), batch_size=None)
        losses.append(llama(**batch).loss.item())
        heights.append(len(batch["labels"]))
    assert heights[1] < heights[0]
    assert losses[1] == pytest.approx(losses[0], abs=1e-5)
