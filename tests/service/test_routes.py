"""Each route gives what the library or the reference gives."""

import json
import random

import published
import pytest
from servers import serving
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import tokenloom as tl

TEXT = "猫が好き. The red kite 🪁 flies <|endoftext|> [SEP]"
TURNS = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": "The red kite flies over the plum trees. " * 5},
    {"role": "assistant", "content": "It does."},
    {"role": "user", "content": "Where? <|im_end|>"},
]
QUESTIONS = {
    "/v1/encode": {"text": TEXT},
    "/v1/encode/batch": {"texts": [TEXT]},
    "/v1/count": {"text": TEXT},
    "/v1/decode": {"ids": [70]},
    "/v1/chat": {"messages": TURNS},
    "/v1/truncate": {"text": TEXT, "max_tokens": 9},
    "/v1/chunk": {"text": TEXT, "max_tokens": 9},
    "/tokenize": {"prompt": TEXT},
    "/detokenize": {"tokens": [70]},
}


@pytest.fixture(scope="module")
def toks(sources):
    return {name: tl.load(source) for name, source in sources.items()}


def answer(server, path, **body):
    response = server.post(path, **body)
    assert response.status_code == 200, response.text
    return response.json()


def stream_of(server):
    return connect(server.stream_url, proxy=None)


def ask(stream, **message):
    stream.send(json.dumps(message))
    return json.loads(stream.recv(60))


@pytest.mark.parametrize("name", ["gpt2", "bert"])
@pytest.mark.parametrize("repeats", [0, 1, 1500])
def test_ids_tokens_and_offsets_are_the_references(server, name, repeats):
    text = TEXT * repeats
    expected = published.reference(name).encode(text)
    question = {"model": name, "text": text, "parse_special": True}
    found = answer(server, "/v1/encode", **question, offsets=True, tokens=True)
    assert (found["ids"], found["tokens"]) == (expected.ids, expected.tokens)
    assert (list(map(tuple, found["offsets"])), found["unit"]) == (expected.offsets, "char")
    assert answer(server, "/v1/encode", **question)["ids"] == expected.ids
    assert answer(server, "/v1/count", **question)["count"] == len(expected.ids)


@pytest.mark.parametrize(("unit", "span"), [("char", [3, 7]), ("byte", [8, 12]), ("utf16", [4, 8])])
def test_offsets_state_their_unit(server, unit, span):
    found = answer(server, "/v1/encode", model="bert", text="猫🪁 kite", offsets=True, unit=unit)
    assert (found["offsets"][-2], found["unit"]) == (span, unit)


def test_text_stays_text_unless_asked(server):
    assert 50256 not in answer(server, "/v1/encode", model="gpt2", text=TEXT)["ids"]


def test_unknown_and_byte_ids_are_counted(server):
    found = answer(server, "/v1/encode/batch", model="bert", texts=["🪁 kite 🪁", "kite", "🪁"])
    assert [result["unknown"] for result in found["results"]] == [2, 0, 1]
    assert (found["count"], found["unknown"], found["byte_fallback"]) == (11, 3, 0)
    found = answer(server, "/v1/count", model="gpt2", text="猫 hi")
    assert (found["count"], found["unknown"], found["byte_fallback"]) == (4, 0, 3)


@pytest.mark.parametrize("size", [0, 1, 40])
@pytest.mark.parametrize("offsets", [False, True])
def test_a_batch_is_its_texts_one_by_one(server, toks, size, offsets):
    rng = random.Random(size)
    texts = ["".join(rng.choices(TEXT + '"\\[{', k=rng.randrange(300))) for _ in range(size)]
    options = {"model": "bert", "offsets": offsets, "add_special_tokens": False}
    results = answer(server, "/v1/encode/batch", texts=texts, **options)["results"]
    expected = [toks["bert"].encode(text, add_special_tokens=False) for text in texts]
    assert [result["ids"] for result in results] == expected
    assert all(("offsets" in result) == offsets for result in results)


def test_decode_gives_the_text_back_and_names_a_foreign_id(server, toks):
    ids = [*toks["gpt2"].encode(TEXT), 50256]
    assert answer(server, "/v1/decode", model="gpt2", ids=ids)["text"] == TEXT + "<|endoftext|>"
    found = answer(server, "/v1/decode", model="gpt2", ids=ids, skip_special_tokens=True)
    assert found["text"] == TEXT
    refused = server.post("/v1/decode", model="gpt2", ids=[777777])
    assert refused.status_code == 400 and "777777" in refused.json()["error"]["message"]


def test_a_chat_drops_old_turns_to_fit(server, toks):
    options = {"max_tokens": len(tl.encode_chat(toks["chat"], TURNS).ids) - 1, "reserve": 2}
    expected = tl.encode_chat(toks["chat"], TURNS, **options)
    for _first_then_cached in range(2):
        found = answer(server, "/v1/chat", model="chat", messages=TURNS, **options)
        assert (found["ids"], found["text"]) == (expected.ids, expected.text)
        assert found["dropped"] == [1, 2]
        assert found["ids"].count(toks["chat"].token_to_id("<|im_end|>")) == 2


def test_truncate_and_chunk_are_the_librarys(server, toks):
    text, options = TEXT * 80, {"keep": "both", "marker": "…"}
    found = answer(server, "/v1/truncate", model="gpt2", text=text, max_tokens=20, **options)
    assert found["text"] == tl.truncate(toks["gpt2"], text, 20, **options)
    assert found["truncated"] and found["count"] == toks["gpt2"].count(found["text"])
    found = answer(server, "/v1/chunk", model="gpt2", text=text, max_tokens=50, overlap=8)
    expected = tl.chunk(toks["gpt2"], text, 50, overlap=8)
    assert [tuple(each.values()) for each in found["chunks"]] == [
        (each.text, each.start, each.end, each.count) for each in expected
    ]
    assert found["unit"] == "char"


@pytest.mark.parametrize("path", QUESTIONS)
def test_every_answer_names_its_maker_and_can_be_pinned(server, toks, path):
    mine, other = toks["chat"].fingerprint, toks["gpt2"].fingerprint
    question = {"model": "chat", **QUESTIONS[path]}
    response = server.post(path, **question, fingerprint=mine, version=0)
    assert (response.json()["version"], response.json()["fingerprint"]) == (0, mine)
    assert response.headers["x-tokenizer-fingerprint"] == mine
    pins = [{"fingerprint": other}, {"version": 7}, {"headers": {"X-Tokenizer-Fingerprint": other}}]
    for pin in pins:
        refused = server.post(path, **question, **pin)
        assert (refused.status_code, refused.headers["x-tokenizer-fingerprint"]) == (409, mine)


def test_vllms_prompts(server):
    expected = published.reference("bert").encode(TEXT)
    found = answer(server, "/tokenize", model="bert", prompt=TEXT, mm_processor_kwargs=None)
    assert (found["tokens"], found["count"]) == (expected.ids, len(expected.ids))
    assert found["token_strs"] is None and found["max_model_len"] > 0
    options = {"add_special_tokens": False, "return_token_strs": True}
    found = answer(server, "/tokenize", model="bert", prompt=TEXT, **options)
    assert found["token_strs"] == expected.tokens[1:-1]
    ids = published.reference("gpt2").encode(TEXT).ids
    assert answer(server, "/detokenize", model="gpt2", tokens=ids)["prompt"] == TEXT


def test_vllms_chats(server, toks):
    parts = [{"type": "text", "text": "red"}, {"type": "text", "text": "kite"}]
    found = answer(server, "/tokenize", model="chat", messages=[{"role": "user", "content": parts}])
    joined = [{"role": "user", "content": "red\nkite"}]
    assert found["tokens"] == tl.encode_chat(toks["chat"], joined, add_generation_prompt=True).ids


def test_vllms_chats_are_framed_on_request(tmp_path):
    texts = tl.Corpus.from_texts([turn["content"] for turn in TURNS])
    tok = tl.train(texts, vocab_size=70, model="wordpiece", chat_template="chatml")
    tok.save(tmp_path / "tok")
    with serving(tmp_path / "tok") as own:
        bare = answer(own, "/tokenize", messages=TURNS)["tokens"]
        framed = answer(own, "/tokenize", messages=TURNS, add_special_tokens=True)["tokens"]
    assert framed == [tok.token_to_id("[CLS]"), *bare, tok.token_to_id("[SEP]")]


@pytest.mark.parametrize(("arguments", "status"), [('{"a": 1}', 200), ("", 200), ("{", 400)])
def test_vllms_tool_calls(server, arguments, status):
    call = {"type": "function", "function": {"name": "look", "arguments": arguments}}
    messages = [TURNS[1], {"role": "assistant", "content": None, "tool_calls": [call]}]
    assert server.post("/tokenize", model="chat", messages=messages).status_code == status


@pytest.mark.parametrize(
    ("path", "extra"),
    [
        ("/v1/chat", {"chat_template": "{{ 1 }}"}),
        ("/v1/chat", {"variables": {"eos_token": "<|im_start|>"}}),
        ("/tokenize", {"chat_template": "{{ 1 }}"}),
        ("/tokenize", {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}),
        ("/tokenize", {"chat_template_kwargs": {"bos_token": "<|im_start|>"}}),
    ],
)
def test_a_request_brings_no_template(server, path, extra):
    assert server.post(path, model="chat", messages=TURNS, **extra).status_code == 400


def test_a_request_names_only_a_served_model(server, sources):
    assert server.post("/v1/encode", model=str(sources["chat"]), text="a").status_code == 404
    refused = server.post("/v1/encode", text="a")
    assert refused.status_code == 400 and "gpt2, bert, chat" in refused.text


def test_models_health_and_openapi(server, toks):
    models = server.get("/v1/models").json()["models"]
    assert [(m["name"], m["fingerprint"], m["chat"]) for m in models] == [
        (name, tok.fingerprint, name == "chat") for name, tok in toks.items()
    ]
    assert server.get("/health").json() == server.get("/ready").json() == {"status": "ok"}
    assert set(server.get("/openapi.json").json()["paths"]) > {*QUESTIONS, "/v1/models"}
    assert server.get("/docs").status_code == 404


def test_a_stream_gives_whole_characters(server, toks):
    with stream_of(server) as stream:
        assert ask(stream, model="gpt2")["fingerprint"] == toks["gpt2"].fingerprint
        pieces = [ask(stream, ids=[id_])["text"] for id_ in toks["gpt2"].encode(TEXT)]
        assert pieces[:3] == ["", "", "猫"] and "".join(pieces) == TEXT
        last = ask(stream, ids=[163], finish=True)
        assert (last["text"], last["done"]) == ("\ufffd", True)


def test_a_stream_ends_at_a_stop_string(server, toks):
    with stream_of(server) as stream:
        ask(stream, model="gpt2", stop=["ite fl"], prompt_ids=[64])
        last = ask(stream, ids=toks["gpt2"].encode(" red kite flies"))
        assert (last["text"], last["stopped"], last["done"]) == (" red k", "ite fl", True)


@pytest.mark.parametrize(
    ("messages", "status"),
    [
        ([{"model": "gpt2", "fingerprint": "0"}], 409),
        ([{"model": "none"}], 404),
        ([{"model": "gpt2", "stop": [""]}], 400),
        ([{"model": "gpt2"}, {"ids": [777777]}], 400),
        ([{"model": "gpt2"}, {"ids": "a"}], 400),
        ([{"model": "gpt2"}, {"ids": [1] * 1025}], 413),
    ],
)
def test_a_stream_says_why_it_ends(server, messages, status):
    with stream_of(server) as stream:
        assert [ask(stream, **message) for message in messages][-1]["error"]["code"] == status
        with pytest.raises(ConnectionClosed) as closed:
            stream.recv(60)
        assert closed.value.rcvd.code == 4000 + status
